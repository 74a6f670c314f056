isofuse_library(isofuse_scheduler batcher.cc draft_heads.cc draft_model.cc guess_policy.cc job.cc scheduler.cc step_sizer.cc text_lookup.cc)
isofuse_unity(isofuse_scheduler)
target_link_libraries(isofuse_scheduler PUBLIC isofuse_sampling isofuse_state absl::cleanup absl::function_ref absl::hash Threads::Threads)
