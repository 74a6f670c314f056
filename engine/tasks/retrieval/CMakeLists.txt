isofuse_library(isofuse_retrieval
  embedding.cc
  pairs.cc
  plain_text.cc
  pooling.cc
  reranking.cc
  text_reader.cc)
isofuse_unity(isofuse_retrieval)
target_link_libraries(isofuse_retrieval PUBLIC isofuse_load isofuse_scheduler)
