# What applications link. Each has all rooms' code, with only the public headers in view.
get_property(objects GLOBAL PROPERTY isofuse_objects)
set(public_headers $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/engine/include>)
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)

add_library(isofuse_shared SHARED ${objects})
target_link_libraries(isofuse_shared PRIVATE isofuse_c_api)  # For the libraries that the rooms need.
target_link_options(isofuse_shared PRIVATE LINKER:--version-script=${exports},--no-undefined)
set_target_properties(isofuse_shared PROPERTIES
  EXPORT_NAME isofuse
  LINK_DEPENDS ${exports}
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Only for installing. Within a build, the rooms' own archives serve.
add_library(isofuse_static STATIC ${objects})
set_target_properties(isofuse_static PROPERTIES EXPORT_NAME static)

set_target_properties(isofuse_shared isofuse_static PROPERTIES
  OUTPUT_NAME isofuse
  LINKER_LANGUAGE CXX
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  EXCLUDE_FROM_ALL $<NOT:$<BOOL:${PROJECT_IS_TOP_LEVEL}>>)

add_library(isofuse INTERFACE)
add_library(isofuse::isofuse ALIAS isofuse)
if(BUILD_SHARED_LIBS)
  target_link_libraries(isofuse INTERFACE isofuse_shared)
else()
  target_link_libraries(isofuse INTERFACE $<LINK_ONLY:isofuse_c_api>)
endif()

foreach(target isofuse isofuse_shared isofuse_static)
  target_include_directories(${target} INTERFACE ${public_headers})
  target_compile_features(${target} INTERFACE cxx_std_20)
endforeach()
