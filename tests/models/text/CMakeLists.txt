isofuse_test(text_test
  SOURCES gguf_vocabulary_test.cc stream_test.cc tokenizer_test.cc
  LIBRARIES isofuse_files isofuse_text)

find_package(nlohmann_json REQUIRED)
isofuse_test(chat_template_test
  SOURCES chat_template_test.cc
  LIBRARIES isofuse_jinja absl::time nlohmann_json::nlohmann_json)
