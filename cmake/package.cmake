# `cmake --install` and `cpack`. Nothing that is installed names its own prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# What libisofuse.a needs, as pkg-config modules and as linker arguments.
set(static_modules
  absl_hash absl_int128 absl_statusor absl_str_format absl_time
  libhwy libpcre2-8 libutf8proc libxxhash zlib)
set(static_libraries -lstdc++ -lm -ldl -pthread)
if(ISOFUSE_CUDA)
  find_package(CUDAToolkit REQUIRED)
  list(APPEND static_libraries $CACHE{CUDA_cudart_static_LIBRARY} -lrt)
endif()
list(JOIN static_modules " " static_modules)
list(JOIN static_libraries " " static_libraries)

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/isofuse)
foreach(kind shared static)
  install(TARGETS isofuse_${kind} EXPORT isofuse-${kind}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT isofuse-${kind} NAMESPACE isofuse:: DESTINATION ${config_folder})
endforeach()
install(DIRECTORY engine/include/ TYPE INCLUDE)
install(FILES engine/load/plan.fbs DESTINATION ${CMAKE_INSTALL_DATADIR}/isofuse)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs/ TYPE DOC)

configure_file(cmake/isofuse-config.cmake.in package/isofuse-config.cmake @ONLY)
write_basic_package_version_file(package/isofuse-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/package/isofuse-config.cmake
  ${PROJECT_BINARY_DIR}/package/isofuse-config-version.cmake
  DESTINATION ${config_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/isofuse.pc.in package/isofuse.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/isofuse.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(ISOFUSE_BUILD_TOOLS)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(BUILD_SHARED_LIBS)
    set_property(TARGET run-model APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
  endif()
  install(TARGETS run-model)
endif()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/package)
set(CPACK_PACKAGE_CONTACT "The isofuse authors")
set(CPACK_PACKAGE_DESCRIPTION "The library, its C and C++ headers, and the run-model tool.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ffmpeg)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
include(CPack)
