find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET libedit libutf8proc libxxhash)

add_executable(run-model
  arguments.cc
  batch.cc
  bench.cc
  chat.cc
  console.cc
  devices.cc
  generate.cc
  inspect.cc
  json.cc
  line_editor.cc
  main.cc
  models.cc
  profile.cc
  prompt.cc
  replies.cc
  requests.cc
  score.cc
  tokenize.cc
  transcribe.cc
  tune.cc
  verify.cc)
isofuse_room(run-model PRIVATE)
isofuse_unity(run-model)
target_link_libraries(run-model PRIVATE
  isofuse::isofuse isofuse_audio isofuse_hub
  absl::cleanup absl::str_format absl::strings
  CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::CLI_LIBRARIES)
isofuse_compile_options(run-model)
# Optimising the option parser takes longer than building the rest of the tool.
set_source_files_properties(arguments.cc PROPERTIES COMPILE_OPTIONS -O0)
