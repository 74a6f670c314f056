# Gives TARGET the project's warnings and floating-point rules.
function(isofuse_compile_options target)
  # A compiler that may contract a * b + c does so differently in each instantiation.
  set(options -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -ffp-contract=off)
  list(APPEND options -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
  # An application that has chosen no build type still wants an engine that is fit for use.
  list(APPEND options $<$<CONFIG:>:-O2>)
  if(ISOFUSE_WARNINGS_AS_ERRORS)
    list(APPEND options -Werror)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
endfunction()

# Compiles TARGET's sources as one unit, which reads and instantiates library headers once instead
# of once a file. Private names must then differ between its files.
function(isofuse_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # GCC takes an included source for a header, where unnamed namespaces would be a mistake.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# Makes TARGET the room of the current folder.
#
# Includes are written from the repository's root, but the root is on no include path. A room's path
# is a directory that holds a link to its own folder alone. So a target sees the rooms that it links
# and no others, and a wrong-way include fails.
function(isofuse_room target scope)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE / . name ${folder})
  set(view ${PROJECT_BINARY_DIR}/rooms/${name})
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${view}/${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} $<BUILD_INTERFACE:${view}>)
endfunction()

# isofuse_library(TARGET SOURCE...): the current folder's room, as a static library or, without
# sources, as headers. Unless it is of the tests or tools, its code becomes part of libisofuse.
function(isofuse_library target)
  if(NOT ARGN)
    add_library(${target} INTERFACE)
    isofuse_room(${target} INTERFACE)
    return()
  endif()
  add_library(${target} STATIC ${ARGN})
  isofuse_room(${target} PUBLIC)
  isofuse_compile_options(${target})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  if(NOT folder MATCHES "^(tests|tools)")
    set_property(GLOBAL APPEND PROPERTY isofuse_objects $<TARGET_OBJECTS:${target}>)
  endif()
endfunction()

# Generates NAME_generated.h from the current folder's NAME.fbs, for TARGET alone.
function(isofuse_flatbuffer target name)
  find_package(FlatBuffers REQUIRED)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  add_custom_command(OUTPUT ${generated}/${name}_generated.h
    COMMAND flatbuffers::flatc --cpp -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/${name}.fbs
    DEPENDS ${name}.fbs)
  target_sources(${target} PRIVATE ${generated}/${name}_generated.h)
  target_include_directories(${target} SYSTEM PRIVATE ${generated})
  target_link_libraries(${target} PRIVATE flatbuffers::flatbuffers)
endfunction()
