isofuse_library(isofuse_requests document.cc prompt.cc task.cc)
isofuse_unity(isofuse_requests)
target_link_libraries(isofuse_requests PUBLIC isofuse_tools_common nlohmann_json::nlohmann_json)
