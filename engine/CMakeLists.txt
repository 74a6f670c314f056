find_package(FlatBuffers REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_subdirectory(schema)

set(schemas ${CMAKE_CURRENT_SOURCE_DIR}/plan.fbs ${CMAKE_CURRENT_SOURCE_DIR}/snapshot/snapshot.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${generated}/plan_generated.h ${generated}/snapshot_generated.h
  COMMAND flatbuffers::flatc --cpp -o ${generated} ${schemas}
  DEPENDS ${schemas})

isofuse_library(isofuse_engine
  batch.cc
  blueprint.cc
  cache/page_pool.cc
  cache/sequence_state.cc
  chat.cc
  errors.cc
  graph_api/builder.cc
  graph_api/program.cc
  inspect.cc
  load.cc
  model.cc
  options.cc
  plan_export.cc
  profile.cc
  reply.cc
  reports.cc
  scheduler/batcher.cc
  scheduler/drafter.cc
  scheduler/job.cc
  scheduler/logits.cc
  scheduler/scheduler.cc
  session.cc
  snapshot/atomic_file.cc
  snapshot/identity.cc
  snapshot/snapshot.cc
  speech/segments.cc
  speech/speech_model.cc
  speech/speech_program.cc
  speech/token_rules.cc
  speech/transcription.cc
  speech/window_decoding.cc
  text_codec.cc
  tune.cc
  ${generated}/plan_generated.h
  ${generated}/snapshot_generated.h)
isofuse_unity(isofuse_engine)
target_include_directories(isofuse_engine PUBLIC include)
target_include_directories(isofuse_engine SYSTEM PUBLIC ${generated})
target_link_libraries(isofuse_engine
  PUBLIC isofuse_backends isofuse_models isofuse_schema
         absl::flat_hash_map absl::function_ref Threads::Threads
  PRIVATE absl::cleanup absl::str_format flatbuffers::flatbuffers PkgConfig::xxhash)
target_compile_definitions(isofuse_engine PRIVATE ISOFUSE_VERSION="${PROJECT_VERSION}")

isofuse_library(isofuse_c_api c_api/options.cc c_api/c_api.cc c_api/speech.cc)
isofuse_unity(isofuse_c_api)
target_include_directories(isofuse_c_api PRIVATE include)
target_link_libraries(isofuse_c_api INTERFACE $<LINK_ONLY:isofuse_engine>)
