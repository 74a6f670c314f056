find_package(nlohmann_json REQUIRED)

isofuse_library(isofuse_schema automaton.cc compile.cc constraint.cc grammar.cc json_syntax.cc)
isofuse_unity(isofuse_schema)
target_link_libraries(isofuse_schema
  PUBLIC isofuse_text absl::flat_hash_map
  PRIVATE absl::flat_hash_set nlohmann_json::nlohmann_json)
