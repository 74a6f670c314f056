find_package(Boost 1.74 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

isofuse_library(isofuse_server
  admission.cc
  api_error.cc
  choices.cc
  completion_request.cc
  completions.cc
  connection.cc
  form.cc
  gate.cc
  listener.cc
  metrics.cc
  retrieval.cc
  server.cc
  shapes.cc
  timed_socket.cc
  transcriptions.cc)
isofuse_unity(isofuse_server)
target_link_libraries(isofuse_server
  PUBLIC isofuse_requests
  PRIVATE isofuse_audio Boost::headers OpenSSL::Crypto)
set_source_files_properties(connection.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
