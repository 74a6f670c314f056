isofuse_library(isofuse_graph
  formats.cc
  weight.cc)
target_link_libraries(isofuse_graph PUBLIC absl::status absl::statusor absl::strings absl::str_format)
