isofuse_library(isofuse_cpu
  attention.cc
  attention_math.cc
  cpu_backend.cc
  dot_products.cc
  experts.cc
  kv_cache.cc
  memory.cc
  panels.cc
  plain_attention.cc
  products.cc
  program.cc
  row_math.cc
  row_ops.cc
  streams.cc
  thread_pool.cc
  workspace.cc)
isofuse_unity(isofuse_cpu)
# Highway includes each of these once for each instruction set.
set_source_files_properties(attention_math.cc panels.cc row_math.cc streams.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(isofuse_cpu PUBLIC isofuse_backend PRIVATE absl::function_ref Threads::Threads)
isofuse_use_highway(isofuse_cpu)
