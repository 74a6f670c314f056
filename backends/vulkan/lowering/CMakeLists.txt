isofuse_library(isofuse_vulkan_lowering
  attention.cc
  expert_batches.cc
  fetches.cc
  lowering.cc
  matrices.cc
  products.cc
  recurrent.cc
  reductions.cc
  resources.cc
  rows.cc
  sampling.cc
  step_tables.cc
  support.cc)
isofuse_unity(isofuse_vulkan_lowering)
target_link_libraries(isofuse_vulkan_lowering PUBLIC isofuse_vulkan_kernels)
