find_package(CURL 7.87 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

isofuse_library(isofuse_hub
  cache.cc
  download.cc
  http.cc
  hub.cc
  names.cc
  needed_files.cc
  progress_bar.cc
  remote.cc
  settings.cc
  vetting.cc)
isofuse_unity(isofuse_hub)
target_link_libraries(isofuse_hub
  PUBLIC isofuse_tools_common
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto)

add_executable(fetch-model fetch_model.cc)
target_link_libraries(fetch-model PRIVATE isofuse_hub)
isofuse_compile_options(fetch-model)
