find_package(CUDAToolkit 12.3 REQUIRED)  # The first to record dependent launches in a graph.

isofuse_library(isofuse_cuda
  cuda_backend.cc launcher.cc program.cc resources.cc step_encoding.cc support.cc upload.cc weights.cc
  lowering/attention.cc lowering/lowering.cc lowering/products.cc lowering/row_ops.cc
  kernels/attention_cluster.cu kernels/attention_merge.cu kernels/attention_split.cu
  kernels/attention_tiled.cu kernels/elementwise.cu kernels/embed.cu kernels/im2col.cu
  kernels/layer_norm.cu kernels/norms.cu kernels/pack.cu kernels/probes.cu
  kernels/product_experts.cu kernels/product_input.cu kernels/product_streamed.cu
  kernels/product_tiled.cu kernels/routing.cu kernels/sampling.cu kernels/softmax.cu)
target_link_libraries(isofuse_cuda PUBLIC isofuse_backend PRIVATE CUDA::cudart_static absl::flat_hash_map absl::str_format Threads::Threads)
set_target_properties(isofuse_cuda PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None)

set(options --fmad=false --expt-relaxed-constexpr)
if(ISOFUSE_WARNINGS_AS_ERRORS)
  list(APPEND options --Werror=all-warnings)
endif()
target_compile_options(isofuse_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
