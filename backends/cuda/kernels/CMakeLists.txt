isofuse_library(isofuse_cuda_kernels
  attention_cluster.cu
  attention_merge.cu
  attention_split.cu
  attention_tiled.cu
  attention_wide.cu
  delta_rule.cu
  elementwise.cu
  embed.cu
  fetch_experts.cu
  im2col.cu
  layer_norm.cu
  norms.cu
  probes.cu
  product_finish.cu
  product_input.cu
  product_mixed.cu
  product_streamed.cu
  product_tiled.cu
  routing.cu
  sampling.cu
  short_convolution.cu
  softmax.cu)
target_link_libraries(isofuse_cuda_kernels PUBLIC isofuse_common isofuse_cuda_weights)
isofuse_cuda_options(isofuse_cuda_kernels)

# Compression keeps the library under 40 MB. Kernels with bulk copies stay readable, for the test
# that they import no system call.
get_target_property(compressed isofuse_cuda_kernels SOURCES)
list(REMOVE_ITEM compressed attention_tiled.cu product_streamed.cu product_tiled.cu)
set_source_files_properties(${compressed} PROPERTIES COMPILE_OPTIONS -Xfatbin=-compress-all)
