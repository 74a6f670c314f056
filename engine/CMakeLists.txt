add_library(isofuse INTERFACE)
add_library(isofuse::isofuse ALIAS isofuse)
target_include_directories(isofuse INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_compile_features(isofuse INTERFACE cxx_std_20)
