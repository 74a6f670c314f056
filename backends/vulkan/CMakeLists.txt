find_package(FlatBuffers REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)

# In the order of Shader in kernel.h. Drivers optimise; glslc must not, or it would reorder sums.
set(shaders
  attention attention_merge attention_plain attention_split attention_tiled begin_step elementwise
  embed heads im2col layer_norm norm norm_spread probe product product_streamed product_tiled
  product_walked route sample softmax stage stream)
foreach(shader ${shaders})
  set(words ${generated}/${shader}.inc)
  add_custom_command(OUTPUT ${words}
    COMMAND ${ISOFUSE_GLSLC} --target-env=vulkan1.2 -O0 -Werror -mfmt=c -MD -MF ${words}.d
            ${CMAKE_CURRENT_SOURCE_DIR}/shaders/${shader}.comp -o ${words}
    DEPENDS shaders/${shader}.comp
    DEPFILE ${words}.d)
  list(APPEND spirv ${words})
  string(APPEND includes "#include \"${shader}.inc\"\n,\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/spirv.inc CONTENT "${includes}")

add_custom_command(OUTPUT ${generated}/startup_cache_generated.h
  COMMAND flatbuffers::flatc --cpp -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/startup_cache.fbs
  DEPENDS startup_cache.fbs)

isofuse_library(isofuse_vulkan
  api.cc
  device.cc
  device_table.cc
  kernel.cc
  lower_attention.cc
  lower_products.cc
  lower_reductions.cc
  lower_rows.cc
  lowering.cc
  measurements.cc
  memory.cc
  packing.cc
  physical_device.cc
  pipelines.cc
  program.cc
  recording.cc
  resources.cc
  settings.cc
  spirv.cc
  startup_cache.cc
  step_tables.cc
  support.cc
  tuning.cc
  vulkan_backend.cc
  ${spirv}
  ${generated}/startup_cache_generated.h)
isofuse_unity(isofuse_vulkan)
set_source_files_properties(kernel.cc packing.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Packing is most of a model's loading time, and is written for the vectoriser.
set_source_files_properties(packing.cc PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(isofuse_vulkan SYSTEM
  PUBLIC $<BUILD_INTERFACE:${ISOFUSE_VULKAN_HEADERS}> PRIVATE ${generated})
target_link_libraries(isofuse_vulkan
  PUBLIC isofuse_backend
  PRIVATE flatbuffers::flatbuffers PkgConfig::xxhash Threads::Threads ${CMAKE_DL_LIBS})
