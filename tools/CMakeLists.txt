find_package(nlohmann_json REQUIRED)

# The tools are applications like any other: of this project's targets they may link each other and
# the public library, whose include path has the public headers alone.
function(require_public_api folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    list(FILTER libraries INCLUDE REGEX ^isofuse_)
    foreach(library IN LISTS libraries)
      get_target_property(home ${library} SOURCE_DIR)
      cmake_path(IS_PREFIX CMAKE_CURRENT_SOURCE_DIR ${home} is_tool)
      if(NOT is_tool)
        message(FATAL_ERROR "${target} links ${library}, but a tool may use only isofuse::isofuse")
      endif()
    endforeach()
  endforeach()
endfunction()

foreach(folder common audio hub requests server cli benchmark)
  add_subdirectory(${folder})
  require_public_api(${folder})
endforeach()
