# The compiled parts of the Python package. pyproject.toml makes a wheel of the component `python`.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS
  native/calls.cc
  native/chat.cc
  native/model.cc
  native/module.cc
  native/options.cc
  native/reply.cc
  native/results.cc
  native/session.cc
  native/speech.cc
  native/tokenizer.cc)
isofuse_room(_native PRIVATE)
isofuse_unity(_native)
isofuse_compile_options(_native)
target_link_libraries(_native PRIVATE isofuse_audio)

# The module and the programs share one copy of the engine. A wheel cannot hold links to it.
if(BUILD_SHARED_LIBS)
  set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
  install(FILES $<TARGET_FILE:isofuse_shared> RENAME $<TARGET_SONAME_FILE_NAME:isofuse_shared>
          DESTINATION isofuse ${in_wheel})
  install(TARGETS _native DESTINATION isofuse ${in_wheel})
  install(TARGETS run-model fetch-model DESTINATION isofuse_programs ${in_wheel})
  set_property(TARGET _native run-model fetch-model APPEND PROPERTY INSTALL_RPATH $ORIGIN/../isofuse)
endif()
