# An application outside the tree, for ./check. It takes isofuse from REPOSITORY, or else installed.
cmake_minimum_required(VERSION 3.25)
project(application LANGUAGES C CXX)

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(isofuse GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(isofuse)
  if(TARGET run-model OR TARGET engine_test OR TARGET chat_example)
    message(FATAL_ERROR "as a subproject, isofuse should build only its library")
  endif()
else()
  find_package(isofuse 0.1 REQUIRED COMPONENTS static)
  add_executable(static_example examples/answer.c)
  target_link_libraries(static_example PRIVATE isofuse::static)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_subdirectory(examples)
