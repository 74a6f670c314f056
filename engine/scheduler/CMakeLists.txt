isofuse_library(isofuse_scheduler batcher.cc drafter.cc job.cc scheduler.cc)
isofuse_unity(isofuse_scheduler)
target_link_libraries(isofuse_scheduler PUBLIC isofuse_sampling isofuse_state absl::function_ref absl::hash Threads::Threads)
