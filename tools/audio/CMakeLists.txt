pkg_check_modules(AUDIO_LIBRARIES REQUIRED IMPORTED_TARGET sndfile>=1.1 soxr)

isofuse_library(isofuse_audio audio_file.cc)
target_link_libraries(isofuse_audio
  PUBLIC isofuse_graph
  PRIVATE PkgConfig::AUDIO_LIBRARIES)
