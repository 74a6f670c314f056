isofuse_library(isofuse_codec
  date.cc
  prompt_template.cc
  replies/arguments.cc
  replies/calls.cc
  replies/conventions.cc
  replies/reply_format.cc
  replies/reply_parser.cc
  text_codec.cc
  written_text.cc)
isofuse_unity(isofuse_codec)
target_link_libraries(isofuse_codec PUBLIC isofuse_base isofuse_models PRIVATE absl::time)
