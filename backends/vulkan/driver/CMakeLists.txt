isofuse_library(isofuse_vulkan_driver
  api.cc
  device.cc
  device_table.cc
  memory.cc
  physical_device.cc
  settings.cc)
isofuse_unity(isofuse_vulkan_driver)
target_link_libraries(isofuse_vulkan_driver
  PUBLIC isofuse_contract isofuse_vulkan_shaders Threads::Threads
  PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(isofuse_vulkan_driver SYSTEM
  PUBLIC $<BUILD_INTERFACE:${ISOFUSE_VULKAN_HEADERS}>)
