add_subdirectory(shaders)
add_subdirectory(driver)
add_subdirectory(weights)
add_subdirectory(kernels)
add_subdirectory(lowering)

isofuse_library(isofuse_vulkan
  measurements.cc portable_check.cc portable_pages.cc program.cc tuning.cc vulkan_backend.cc)
isofuse_unity(isofuse_vulkan)
target_link_libraries(isofuse_vulkan PUBLIC isofuse_contract PRIVATE isofuse_vulkan_lowering)
