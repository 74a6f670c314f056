isofuse_library(isofuse_transcription
  segments.cc
  speech_program.cc
  token_rules.cc
  transcription.cc
  window_decoding.cc)
isofuse_unity(isofuse_transcription)
target_link_libraries(isofuse_transcription PUBLIC isofuse_load isofuse_scheduler)
