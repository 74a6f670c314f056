find_package(hwy REQUIRED)

# Builds TARGET's SIMD code for AVX-512, AVX2 and plain x86-64, or for NEON.
function(isofuse_use_highway target)
  target_link_libraries(${target} PRIVATE hwy::hwy)
  target_compile_definitions(${target} PRIVATE
    "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endfunction()

isofuse_library(isofuse_backend host_sampler.cc)
target_link_libraries(isofuse_backend PUBLIC isofuse_graph)
isofuse_use_highway(isofuse_backend)

add_subdirectory(cpu)

isofuse_library(isofuse_backends registry.cc)
target_link_libraries(isofuse_backends PUBLIC isofuse_backend PRIVATE isofuse_cpu)

if(ISOFUSE_CUDA)
  add_subdirectory(cuda)
  target_link_libraries(isofuse_backends PRIVATE isofuse_cuda)
  target_compile_definitions(isofuse_backends PRIVATE ISOFUSE_HAS_CUDA)
endif()

find_program(ISOFUSE_GLSLC glslc HINTS $ENV{VULKAN_SDK}/bin)
find_path(ISOFUSE_VULKAN_HEADERS vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
if(ISOFUSE_GLSLC AND ISOFUSE_VULKAN_HEADERS)
  set(vulkan_found ON)
endif()
option(ISOFUSE_VULKAN "Build the Vulkan back end" ${vulkan_found})
if(ISOFUSE_VULKAN AND vulkan_found)
  add_subdirectory(vulkan)
  target_link_libraries(isofuse_backends PRIVATE isofuse_vulkan)
  target_compile_definitions(isofuse_backends PRIVATE ISOFUSE_HAS_VULKAN)
elseif(ISOFUSE_VULKAN)
  message(FATAL_ERROR "ISOFUSE_VULKAN needs glslc and the Vulkan headers")
else()
  message(STATUS "Vulkan: left out; -DISOFUSE_VULKAN=ON needs glslc and the Vulkan headers")
endif()
