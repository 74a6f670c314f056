isofuse_library(isofuse_cpu_driver instruction_set.cc memory.cc thread_pool.cc)
isofuse_unity(isofuse_cpu_driver)
target_link_libraries(isofuse_cpu_driver
  PUBLIC isofuse_contract absl::function_ref
  PRIVATE Threads::Threads)
isofuse_use_highway(isofuse_cpu_driver)
