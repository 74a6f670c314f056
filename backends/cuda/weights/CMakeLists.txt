isofuse_library(isofuse_cuda_weights homes.cc pack.cu packed_codebook.cc upload.cc weights.cc)
isofuse_unity(isofuse_cuda_weights)
target_link_libraries(isofuse_cuda_weights PUBLIC isofuse_cuda_driver PRIVATE Threads::Threads)
isofuse_cuda_options(isofuse_cuda_weights)
