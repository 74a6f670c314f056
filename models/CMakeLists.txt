find_package(nlohmann_json REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.40)

isofuse_library(isofuse_files
  files/errors.cc
  files/gguf.cc
  files/json.cc
  files/mapped_file.cc
  files/safetensors.cc
  files/settings.cc
  files/tensors.cc)
isofuse_unity(isofuse_files)
target_link_libraries(isofuse_files
  PUBLIC isofuse_graph nlohmann_json::nlohmann_json
  PRIVATE absl::cleanup)

add_subdirectory(text)

isofuse_library(isofuse_models
  adapters/adapter.cc
  adapters/name_pattern.cc
  adapters/peft_config.cc
  blocks/adapter_supply.cc
  blocks/attention.cc
  blocks/config.cc
  blocks/decoder.cc
  blocks/feed_forward.cc
  blocks/heads.cc
  blocks/linear.cc
  blocks/rope_config.cc
  blocks/rope_table.cc
  blocks/tensor_supply.cc
  families/bert.cc
  families/family.cc
  families/gemma.cc
  families/gemma4.cc
  families/gemma4_assistant.cc
  families/gemma4_config.cc
  families/gpt2.cc
  families/gpt_oss.cc
  families/lfm2.cc
  families/llama.cc
  families/phi3.cc
  families/qwen.cc
  families/qwen35.cc
  families/qwen35_head.cc
  families/whisper.cc
  folder_source.cc
  gguf_source.cc
  model_files.cc
  model_heads.cc
  retrieval_settings.cc
  sampling_defaults.cc
  speech/log_mel.cc
  speech/speech_vocabulary.cc)
isofuse_unity(isofuse_models)
target_link_libraries(isofuse_models
  PUBLIC isofuse_files isofuse_jinja isofuse_text
  PRIVATE PkgConfig::PCRE2)
