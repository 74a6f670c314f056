pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

isofuse_library(isofuse_text
  added_tokens.cc
  alphabet.cc
  bpe.cc
  character_map.cc
  load_tokenizer_gguf.cc
  load_tokenizer_json.cc
  markers.cc
  normalizer.cc
  pre_tokenizers.cc
  stop_matcher.cc
  token_floor.cc
  tokenizer.cc
  unigram.cc
  utf8.cc
  word_pieces.cc
  word_splitter.cc)
isofuse_unity(isofuse_text)
target_link_libraries(isofuse_text
  PUBLIC isofuse_graph
  PRIVATE isofuse_files PkgConfig::PCRE2 PkgConfig::UTF8PROC)

add_subdirectory(jinja)
