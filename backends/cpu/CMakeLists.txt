isofuse_library(isofuse_cpu
  attention.cc
  attention_math.cc
  cpu_backend.cc
  dot_products.cc
  kv_cache.cc
  memory.cc
  plain_attention.cc
  products.cc
  program.cc
  row_math.cc
  row_ops.cc
  thread_pool.cc
  workspace.cc)
target_link_libraries(isofuse_cpu PUBLIC isofuse_backend PRIVATE absl::function_ref Threads::Threads)
isofuse_use_highway(isofuse_cpu)
