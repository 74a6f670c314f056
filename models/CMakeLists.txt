find_package(nlohmann_json REQUIRED)

isofuse_library(isofuse_files
  files/errors.cc
  files/gguf.cc
  files/json.cc
  files/mapped_file.cc
  files/tensors.cc)
target_link_libraries(isofuse_files
  PUBLIC isofuse_graph nlohmann_json::nlohmann_json
  PRIVATE absl::cleanup)

add_subdirectory(text)

add_library(isofuse_models INTERFACE)
target_link_libraries(isofuse_models INTERFACE isofuse_files)
