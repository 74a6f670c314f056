isofuse_library(isofuse_load
  backend_choice.cc
  blueprint.cc
  draft.cc
  heads.cc
  host_memory.cc
  load.cc
  memory.cc
  plan_export.cc
  reports.cc)
isofuse_unity(isofuse_load)
target_link_libraries(isofuse_load PUBLIC isofuse_backends isofuse_codec absl::function_ref)
isofuse_flatbuffer(isofuse_load plan)
