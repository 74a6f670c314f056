set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)

# In the order of Shader in kernel.h. Drivers optimise; glslc must not, or it would reorder sums.
set(shaders
  attention_merge attention_plain attention_split attention_tiled begin_step delta_rule elementwise
  embed fetch heads im2col layer_norm norm norm_spread portable/attention portable/check
  portable/delta_rule portable/embed portable/norm portable/product_matrices portable/product_split
  portable/product_walked portable/round portable/softmax probe product_streamed product_tiled route
  sample seat_experts short_convolution softmax softmax_sinks sort_slots stage stream)
cmake_path(SET sources NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../shaders)
file(MAKE_DIRECTORY ${generated}/portable)
foreach(shader ${shaders})
  set(source ${sources}/${shader}.comp)
  set(words ${generated}/${shader}.inc)
  add_custom_command(OUTPUT ${words}
    COMMAND ${ISOFUSE_GLSLC} --target-env=vulkan1.2 -O0 -Werror -mfmt=c -MD -MF ${words}.d
            -I ${sources} ${source} -o ${words}
    DEPENDS ${source}
    DEPFILE ${words}.d)
  list(APPEND spirv ${words})
  string(APPEND includes "#include \"${shader}.inc\"\n,\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/spirv.inc CONTENT "${includes}")

isofuse_library(isofuse_vulkan_kernels
  kernel.cc
  pipelines.cc
  recording.cc
  spirv.cc
  startup_cache.cc)
isofuse_unity(isofuse_vulkan_kernels)
target_link_libraries(isofuse_vulkan_kernels
  PUBLIC isofuse_common isofuse_vulkan_weights
  PRIVATE PkgConfig::xxhash)
target_sources(isofuse_vulkan_kernels PRIVATE ${spirv})
set_source_files_properties(kernel.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
isofuse_flatbuffer(isofuse_vulkan_kernels startup_cache)
