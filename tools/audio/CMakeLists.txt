isofuse_library(isofuse_audio audio_file.cc cues.cc process.cc)
isofuse_unity(isofuse_audio)
target_link_libraries(isofuse_audio PUBLIC isofuse_tools_common)
