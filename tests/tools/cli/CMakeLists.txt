find_package(nlohmann_json REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)

isofuse_test(cli_test
  SOURCES batch_test.cc commands_test.cc files_test.cc generation_test.cc retrieval_test.cc server.cc server_limits_test.cc server_soak_test.cc server_test.cc terminal_test.cc tool.cc transcribe_test.cc
  LIBRARIES isofuse_model_fixtures nlohmann_json::nlohmann_json PkgConfig::XXHASH)
add_dependencies(cli_test run-model)

# tools/test names a Python that has the openai package.
add_test(NAME openai_client_test
  COMMAND sh -c "exec \"\${ISOFUSE_OPENAI_PYTHON:?is not set}\" \"$@\"" sh
          ${CMAKE_CURRENT_SOURCE_DIR}/openai_client_test.py $<TARGET_FILE:run-model>)
set_tests_properties(openai_client_test PROPERTIES
  SKIP_REGULAR_EXPRESSION "ISOFUSE_OPENAI_PYTHON: is not set")
