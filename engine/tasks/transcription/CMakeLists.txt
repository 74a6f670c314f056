find_package(ZLIB REQUIRED)

isofuse_library(isofuse_transcription
  segments.cc
  token_rules.cc
  transcription.cc
  window_decoding.cc)
isofuse_unity(isofuse_transcription)
target_link_libraries(isofuse_transcription PUBLIC isofuse_load isofuse_scheduler PRIVATE absl::cleanup ZLIB::ZLIB)
