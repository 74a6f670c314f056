find_package(nlohmann_json REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

isofuse_test(cli_test
  SOURCES commands_test.cc files_test.cc generation_test.cc terminal_test.cc tool.cc transcribe_test.cc
  LIBRARIES isofuse_model_fixtures nlohmann_json::nlohmann_json PkgConfig::XXHASH)
add_dependencies(cli_test run-model)
