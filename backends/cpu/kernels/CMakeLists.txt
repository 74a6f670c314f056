# No unity build: Highway includes a file once for each instruction set.
isofuse_library(isofuse_cpu_kernels
  amx.cc
  attention_math.cc
  dot_products.cc
  kv_cache.cc
  operands.cc
  recurrence.cc
  row_math.cc
  single_token.cc
  strip_products.cc)
target_link_libraries(isofuse_cpu_kernels PUBLIC isofuse_cpu_weights)
isofuse_use_highway(isofuse_cpu_kernels)
