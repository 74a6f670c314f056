isofuse_test(cuda_host_test SOURCES lowering_test.cc step_encoding_test.cc
  LIBRARIES isofuse_op_suite isofuse_cuda_lowering)

# An instruction that a GPU lacks can become a call into the driver, which then gives every thread
# a stack: gigabytes in all.
add_test(NAME cuda_imports COMMAND sh -c
  "grep -qaF .nv.info \"$0\" && ! grep -aoE '__cuda_syscall\\w*' \"$0\"" $<TARGET_FILE:isofuse_cuda_kernels>)
