find_package(CLI11 REQUIRED)
pkg_check_modules(CLI_LIBRARIES REQUIRED IMPORTED_TARGET libedit libxxhash)

add_executable(run-model
  arguments.cc
  batch.cc
  batch_input.cc
  batch_output.cc
  bench.cc
  chat.cc
  devices.cc
  embed.cc
  files.cc
  generate.cc
  input.cc
  inspect.cc
  interruption.cc
  line_editor.cc
  main.cc
  mistakes.cc
  models.cc
  profile.cc
  replies.cc
  rerank.cc
  score.cc
  serve.cc
  tokenize.cc
  transcribe.cc
  tune.cc
  verify.cc)
isofuse_room(run-model PRIVATE)
isofuse_unity(run-model)
target_link_libraries(run-model PRIVATE
  isofuse_audio isofuse_hub isofuse_requests isofuse_server
  CLI11::CLI11 PkgConfig::CLI_LIBRARIES)
isofuse_compile_options(run-model)
# Optimising the option parser takes longer than building the rest of the tool.
set_source_files_properties(arguments.cc PROPERTIES COMPILE_OPTIONS -O0)
