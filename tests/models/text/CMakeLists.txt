isofuse_test(text_test
  SOURCES stream_test.cc tokenizer_test.cc
  LIBRARIES isofuse_files isofuse_text)
