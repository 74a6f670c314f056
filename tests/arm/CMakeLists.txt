# The library and digest_test alone, which need few packages for the other architecture.
cmake_minimum_required(VERSION 3.25)
project(isofuse_on_arm LANGUAGES CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
add_subdirectory(${root} isofuse)
# Only the arithmetic is worth the optimiser's time.
foreach(room common cpu_weights cpu_kernels cpu_lowering)
  target_compile_options(isofuse_${room} PRIVATE -O2)
endforeach()

find_package(GTest REQUIRED)
add_executable(digest_test ${root}/tests/engine/digest_test.cc ${root}/tests/support/paths.cc)
target_include_directories(digest_test PRIVATE ${root})
target_compile_definitions(digest_test PRIVATE
  ISOFUSE_FIXTURES="${root}/tests/fixtures" ISOFUSE_TEST_DATA="")
target_link_libraries(digest_test PRIVATE isofuse::isofuse GTest::gmock_main xxhash)
