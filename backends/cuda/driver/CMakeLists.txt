isofuse_library(isofuse_cuda_driver conveyor.cc launcher.cc resources.cc)
isofuse_unity(isofuse_cuda_driver)
target_link_libraries(isofuse_cuda_driver
  PUBLIC isofuse_contract CUDA::cudart_static)
