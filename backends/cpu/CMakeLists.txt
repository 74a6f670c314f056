add_subdirectory(driver)
add_subdirectory(weights)
add_subdirectory(kernels)
add_subdirectory(lowering)

isofuse_library(isofuse_cpu cpu_backend.cc program.cc)
isofuse_unity(isofuse_cpu)
target_link_libraries(isofuse_cpu PUBLIC isofuse_contract PRIVATE isofuse_cpu_lowering)
