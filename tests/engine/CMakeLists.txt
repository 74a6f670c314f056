isofuse_test(engine_test
  SOURCES
    engine_test.cc
    generation_test.cc
    model_test.cc
    scheduler_test.cc
    schedules_test.cc
    snapshot_test.cc
    threads_test.cc
  LIBRARIES isofuse_engine isofuse_model_fixtures)
isofuse_unity(engine_test)
