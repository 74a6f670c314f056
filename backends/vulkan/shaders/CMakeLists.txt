# For interface.h, which the host shares. ../kernels compiles the shaders.
isofuse_library(isofuse_vulkan_shaders)
