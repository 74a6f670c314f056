isofuse_library(isofuse_vulkan_weights packing.cc strips.cc)
target_link_libraries(isofuse_vulkan_weights PUBLIC isofuse_vulkan_driver)
# Packing is most of a model's loading time, and is written for the vectoriser.
set_source_files_properties(packing.cc strips.cc PROPERTIES COMPILE_OPTIONS -O3)
