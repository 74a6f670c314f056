isofuse_test(cuda_host_test SOURCES lowering_test.cc step_encoding_test.cc
  LIBRARIES isofuse_op_suite isofuse_cuda_lowering)
