isofuse_library(isofuse_common device_sampling.cc flat_step.cc host_sampler.cc launch_profile.cc)
isofuse_unity(isofuse_common)
# Highway includes it once for each instruction set.
set_source_files_properties(host_sampler.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(isofuse_common PUBLIC isofuse_contract absl::function_ref)
isofuse_use_highway(isofuse_common)
