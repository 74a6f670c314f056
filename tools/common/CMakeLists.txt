pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

isofuse_library(isofuse_tools_common console.cc json.cc text.cc)
isofuse_unity(isofuse_tools_common)
target_link_libraries(isofuse_tools_common
  PUBLIC isofuse::isofuse absl::cleanup absl::str_format absl::strings
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::UTF8PROC)
