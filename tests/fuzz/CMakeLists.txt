isofuse_library(isofuse_fuzz_targets targets.cc)
target_link_libraries(isofuse_fuzz_targets
  PUBLIC isofuse_model_fixtures
  PRIVATE isofuse_engine isofuse_server PkgConfig::xxhash)

isofuse_test(fuzz_test SOURCES fuzz_test.cc LIBRARIES isofuse_fuzz_targets)

if(ISOFUSE_LIBFUZZER)
  add_executable(fuzz libfuzzer_main.cc)
  target_link_libraries(fuzz PRIVATE isofuse_fuzz_targets -fsanitize=fuzzer)
  isofuse_compile_options(fuzz)
endif()
