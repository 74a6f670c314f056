find_package(GTest REQUIRED)

# isofuse_test(NAME SOURCES ... LIBRARIES ...): one GoogleTest program, run as one CTest test.
function(isofuse_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} isofuse_testing isofuse_test_environment
                                        GTest::gmock_main)
  isofuse_compile_options(${name})
  isofuse_unity(${name})
  # Test bodies take far longer to optimise than to run.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_library(isofuse_test_environment OBJECT support/environment.cc)
add_library(isofuse_failing_allocator OBJECT support/failing_allocator.cc)
target_link_libraries(isofuse_failing_allocator PRIVATE isofuse_testing)

isofuse_library(isofuse_testing support/paths.cc)
target_link_libraries(isofuse_testing PUBLIC isofuse_graph GTest::gmock)
set_source_files_properties(support/paths.cc PROPERTIES COMPILE_DEFINITIONS
  "ISOFUSE_FIXTURES=\"${CMAKE_CURRENT_SOURCE_DIR}/fixtures\";ISOFUSE_TEST_DATA=\"${ISOFUSE_TEST_DATA}\"")

add_subdirectory(reference)
add_subdirectory(graph)
add_subdirectory(backends)
add_subdirectory(models)
add_subdirectory(engine)
add_subdirectory(fuzz)
add_subdirectory(tools)
include(rooms.cmake)
