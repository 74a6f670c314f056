isofuse_library(isofuse_engine
  batch.cc
  chat.cc
  graph_builder.cc
  graph_program.cc
  inspect.cc
  model.cc
  profile.cc
  reply.cc
  retrieval.cc
  saving.cc
  session.cc
  session_cache.cc
  speech.cc
  tune.cc)
isofuse_unity(isofuse_engine)
target_link_libraries(isofuse_engine
  PUBLIC isofuse_generation isofuse_retrieval isofuse_snapshot isofuse_transcription
  PRIVATE absl::cleanup)
target_compile_definitions(isofuse_engine PRIVATE ISOFUSE_VERSION="${PROJECT_VERSION}")
