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

# isofuse_library(TARGET SOURCE...): a static library in the layer of the current top-level folder.
#
# Includes are written from the repository's root, but the root is on no include path. A library
# exports a directory that holds a link to its own layer alone, so a wrong-way include fails.
# Unless it is of the tests or tools, its code becomes part of libisofuse.
function(isofuse_library target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX MATCH "^[^/]+" layer ${folder})
  set(view ${PROJECT_BINARY_DIR}/layers/${layer})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${view}/${layer} SYMBOLIC)

  add_library(${target} STATIC ${ARGN})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${view}>)
  isofuse_compile_options(${target})
  if(NOT layer MATCHES "^(tests|tools)$")
    set_property(GLOBAL APPEND PROPERTY isofuse_objects $<TARGET_OBJECTS:${target}>)
  endif()
endfunction()
