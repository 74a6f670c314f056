isofuse_library(isofuse_state page_pool.cc sequence_state.cc)
isofuse_unity(isofuse_state)
target_link_libraries(isofuse_state
  PUBLIC isofuse_base isofuse_contract absl::flat_hash_map absl::function_ref)
