# Optimised, unlike the tests themselves, since it does their arithmetic.
isofuse_library(isofuse_op_suite dealer.cc op_check.cc rig.cc test_graph.cc)
isofuse_unity(isofuse_op_suite)
target_link_libraries(isofuse_op_suite PUBLIC isofuse_common isofuse_reference isofuse_testing PRIVATE isofuse_cpu_driver)

isofuse_test(backend_test
  SOURCES attention_test.cc backend_test.cc experts_test.cc faults_test.cc fixed_rows_test.cc format_test.cc
          product_test.cc program_test.cc random_graphs_test.cc row_ops_test.cc sampling_test.cc
          recurrent_test.cc variants_test.cc
  LIBRARIES isofuse_op_suite isofuse_backends)

isofuse_test(cpu_test SOURCES cpu_test.cc LIBRARIES isofuse_op_suite isofuse_backends isofuse_cpu_kernels)

if(ISOFUSE_VULKAN)
  add_subdirectory(vulkan)
endif()

if(ISOFUSE_CUDA)
  add_subdirectory(cuda)
endif()
