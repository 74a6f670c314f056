# Decides whether to build the CUDA back end, and for which GPUs.
include(CheckLanguage)
if(NOT DEFINED ISOFUSE_CUDA)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(toolkit_found ON)
endif()
option(ISOFUSE_CUDA "Build the CUDA back end" ${toolkit_found})

if(ISOFUSE_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    find_package(CUDAToolkit REQUIRED)
    # All of generation 8 runs the code for 80. Other GPUs run the newest PTX that they can.
    set(CMAKE_CUDA_ARCHITECTURES 80 90a-real)
    if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
      list(APPEND CMAKE_CUDA_ARCHITECTURES 120)
    endif()
  endif()
  enable_language(CUDA)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)  # CMake learns this in 3.25.2.
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
