find_package(benchmark REQUIRED)

add_executable(kernel-bench kernel_bench.cc)
target_link_libraries(kernel-bench PRIVATE isofuse::isofuse benchmark::benchmark)
isofuse_compile_options(kernel-bench)
