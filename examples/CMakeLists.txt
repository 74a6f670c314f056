# Part of isofuse's own build, and a project by itself against an installed isofuse.
cmake_minimum_required(VERSION 3.25)
project(isofuse_examples LANGUAGES C CXX)

if(NOT TARGET isofuse::isofuse)
  find_package(isofuse 0.1 REQUIRED)
endif()

foreach(source chat.cc convolution.cc score.cc answer.c)
  cmake_path(GET source STEM name)
  add_executable(${name}_example ${source})
  target_link_libraries(${name}_example PRIVATE isofuse::isofuse)
endforeach()
