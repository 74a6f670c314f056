isofuse_test(text_test
  SOURCES gguf_vocabulary_test.cc stream_test.cc tokenizer_test.cc
  LIBRARIES isofuse_files isofuse_text)

find_package(nlohmann_json REQUIRED)
isofuse_test(chat_template_test
  SOURCES chat_template_test.cc
  LIBRARIES isofuse_jinja absl::time nlohmann_json::nlohmann_json)
# Frames are far larger without optimisation, and under a sanitizer.
set(stack_kb 256)
if(NOT CMAKE_BUILD_TYPE STREQUAL Release OR CMAKE_CXX_FLAGS MATCHES sanitize OR CMAKE_CXX_COMPILER_LAUNCHER)
  set(stack_kb 8192)
endif()
target_compile_definitions(chat_template_test PRIVATE ISOFUSE_TEMPLATE_STACK_KB=${stack_kb})
