isofuse_library(isofuse_snapshot atomic_file.cc description.cc identity.cc snapshot.cc)
isofuse_unity(isofuse_snapshot)
target_link_libraries(isofuse_snapshot PUBLIC isofuse_load PRIVATE PkgConfig::xxhash)
isofuse_flatbuffer(isofuse_snapshot snapshot)
