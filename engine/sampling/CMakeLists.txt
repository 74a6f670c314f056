add_subdirectory(schema)

isofuse_library(isofuse_sampling penalties.cc reasoning_budget.cc steering.cc)
isofuse_unity(isofuse_sampling)
target_link_libraries(isofuse_sampling PUBLIC isofuse_codec isofuse_common isofuse_schema)
