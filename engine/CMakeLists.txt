find_package(FlatBuffers REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

set(schema ${CMAKE_CURRENT_SOURCE_DIR}/snapshot/snapshot.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${generated}/snapshot_generated.h
  COMMAND flatbuffers::flatc --cpp -o ${generated} ${schema}
  DEPENDS ${schema})

isofuse_library(isofuse_engine
  batch.cc
  blueprint.cc
  cache/page_pool.cc
  cache/sequence_state.cc
  chat.cc
  errors.cc
  inspect.cc
  model.cc
  options.cc
  profile.cc
  reply.cc
  scheduler/batcher.cc
  scheduler/drafter.cc
  scheduler/job.cc
  scheduler/logits.cc
  scheduler/scheduler.cc
  session.cc
  snapshot/atomic_file.cc
  snapshot/identity.cc
  snapshot/snapshot.cc
  text_codec.cc
  ${generated}/snapshot_generated.h)
isofuse_unity(isofuse_engine)
set(public_headers $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_include_directories(isofuse_engine PUBLIC ${public_headers})
target_include_directories(isofuse_engine SYSTEM PRIVATE ${generated})
target_link_libraries(isofuse_engine
  PUBLIC isofuse_backends isofuse_models absl::flat_hash_map absl::function_ref Threads::Threads
  PRIVATE absl::cleanup flatbuffers::flatbuffers PkgConfig::xxhash)
target_compile_definitions(isofuse_engine PRIVATE ISOFUSE_VERSION="${PROJECT_VERSION}")

# What applications link: the engine's code, with only its public headers in view.
add_library(isofuse INTERFACE)
add_library(isofuse::isofuse ALIAS isofuse)
target_include_directories(isofuse INTERFACE ${public_headers})
target_link_libraries(isofuse INTERFACE $<LINK_ONLY:isofuse_engine>)
target_compile_features(isofuse INTERFACE cxx_std_20)
