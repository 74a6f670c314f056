isofuse_library(isofuse_c_api c_api.cc chat.cc options.cc retrieval.cc speech.cc)
isofuse_unity(isofuse_c_api)
target_link_libraries(isofuse_c_api INTERFACE $<LINK_ONLY:isofuse_engine>)
target_include_directories(isofuse_c_api PRIVATE ../include)
