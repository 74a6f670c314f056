isofuse_library(isofuse_cuda_lowering
  attention.cc
  experts.cc
  lowering.cc
  products.cc
  recurrent.cc
  row_ops.cc
  step_encoding.cc
  support.cc)
isofuse_unity(isofuse_cuda_lowering)
target_link_libraries(isofuse_cuda_lowering PUBLIC isofuse_cuda_kernels)
