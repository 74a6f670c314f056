find_package(nlohmann_json REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

isofuse_library(isofuse_schema
  automaton.cc
  char_set.cc
  constraint.cc
  denial.cc
  dfa.cc
  document.cc
  facts.cc
  formats.cc
  grammar.cc
  language.cc
  numbers.cc
  patterns.cc
  reader.cc
  regex.cc
  regex_syntax.cc
  scalar_writer.cc
  solver.cc
  spelling.cc
  value_writer.cc
  vocabulary.cc)
isofuse_unity(isofuse_schema)
target_link_libraries(isofuse_schema
  PUBLIC isofuse_text absl::hash
  PRIVATE isofuse_files nlohmann_json::nlohmann_json PkgConfig::UTF8PROC)
