isofuse_library(isofuse_cpu_lowering
  attention.cc
  experts.cc
  plain_attention.cc
  products.cc
  recurrent.cc
  row_ops.cc
  stages.cc
  workspace.cc)
isofuse_unity(isofuse_cpu_lowering)
target_link_libraries(isofuse_cpu_lowering PUBLIC isofuse_cpu_kernels)
