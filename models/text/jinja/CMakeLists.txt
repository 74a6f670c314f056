isofuse_library(isofuse_jinja
  ../chat_template.cc
  ../chat_variables.cc
  access.cc
  builtins.cc
  evaluator.cc
  expression_parser.cc
  functions.cc
  json.cc
  lexer.cc
  list_filters.cc
  operators.cc
  parser.cc
  predicates.cc
  printing.cc
  string_methods.cc
  text.cc
  value.cc
  value_filters.cc)
isofuse_unity(isofuse_jinja)
target_link_libraries(isofuse_jinja
  PUBLIC isofuse_text
  PRIVATE absl::int128 nlohmann_json::nlohmann_json PkgConfig::UTF8PROC)
