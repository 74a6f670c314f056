isofuse_library(isofuse_base errors.cc)
target_link_libraries(isofuse_base PUBLIC isofuse_graph)
target_include_directories(isofuse_base PUBLIC ../include)
