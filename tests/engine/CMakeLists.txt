find_package(nlohmann_json REQUIRED)

isofuse_test(engine_test
  SOURCES
    adversary.cc
    c_api_test.cc
    chat_test.cc
    engine_test.cc
    faults_test.cc
    generation_test.cc
    graph_api_test.cc
    heads_test.cc
    hosting_test.cc
    memory_test.cc
    model_settings_test.cc
    model_test.cc
    penalties_test.cc
    recurrent_chat_test.cc
    retrieval_test.cc
    scheduler_test.cc
    schedules_test.cc
    schema_test.cc
    scripted_model.cc
    snapshot_test.cc
    speculation_test.cc
    speech_test.cc
    state_test.cc
    threads_test.cc
    tool_calls_test.cc
  LIBRARIES isofuse_audio isofuse_c_api isofuse_engine isofuse_model_fixtures nlohmann_json::nlohmann_json)
# An exported plan is read back through its schema.
target_include_directories(engine_test SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/engine/load/generated)

isofuse_test(digest_test SOURCES digest_test.cc LIBRARIES isofuse::isofuse PkgConfig::xxhash)

isofuse_test(allocation_test SOURCES allocation_test.cc LIBRARIES isofuse_engine isofuse_failing_allocator)

add_subdirectory(schema)
