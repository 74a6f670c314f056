isofuse_test(vulkan_test
  SOURCES cache_test.cc device_table_test.cc device_test.cc schedule_test.cc tuning_test.cc
  LIBRARIES isofuse_op_suite isofuse_vulkan isofuse_engine)
isofuse_unity(vulkan_test)

# On a GPU, every suite runs whole as part of its own test. lavapipe gets what it has time for.
function(lavapipe_test name subgroup settings program filter)
  add_test(NAME lavapipe_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_lavapipe ${subgroup}
           $<TARGET_FILE:${program}> --gtest_filter=${filter})
  set_tests_properties(lavapipe_${name} PROPERTIES
    SKIP_RETURN_CODE 77
    ENVIRONMENT "ISOFUSE_VULKAN=${settings};MESA_SHADER_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}")
endfunction()

lavapipe_test(device 8 "" vulkan_test *)
