find_package(CUDAToolkit 12.3 REQUIRED)  # The first to record dependent launches in a graph.

function(isofuse_cuda_options target)
  set_target_properties(${target} PROPERTIES CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None)
  set(options --fmad=false --expt-relaxed-constexpr)
  if(ISOFUSE_WARNINGS_AS_ERRORS)
    list(APPEND options --Werror=all-warnings)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
endfunction()

add_subdirectory(driver)
add_subdirectory(weights)
add_subdirectory(kernels)
add_subdirectory(lowering)

isofuse_library(isofuse_cuda cuda_backend.cc program.cc)
isofuse_unity(isofuse_cuda)
target_link_libraries(isofuse_cuda PUBLIC isofuse_contract PRIVATE isofuse_cuda_lowering)
