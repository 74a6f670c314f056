// The C API's speech models.
#include "engine/c_api/calls.h"
#include "engine/c_api/options.h"
#include "isofuse/c_api.h"

struct isofuse_speech_model : isofuse::SpeechModel {};
struct isofuse_transcript : isofuse::Transcript {};

namespace c_api = isofuse::c_api;

isofuse_error* isofuse_speech_load(const char* path, const isofuse_load_options* options,
                                   isofuse_speech_model** model) {
  return c_api::Create(model, [&] {
    return isofuse::SpeechModel::Load(c_api::Required(path, "path"), c_api::Convert(options));
  });
}

void isofuse_speech_free(isofuse_speech_model* model) { delete model; }

const char* isofuse_speech_backend(const isofuse_speech_model* model) {
  return model->info().device.backend.c_str();
}

const char* isofuse_speech_device_name(const isofuse_speech_model* model) {
  return model->info().device.name.c_str();
}

const char* isofuse_speech_language(const isofuse_speech_model* model, size_t index) {
  return index < model->languages().size() ? model->languages()[index].c_str() : nullptr;
}

isofuse_error* isofuse_transcribe(const isofuse_speech_model* model, const float* samples,
                                  size_t count, const isofuse_transcribe_options* options,
                                  isofuse_transcript** transcript) {
  return c_api::Create(transcript, [&] {
    return c_api::Required(model, "model")
        ->Transcribe(c_api::Array(samples, count, "samples"), c_api::Convert(options));
  });
}

void isofuse_transcript_free(isofuse_transcript* transcript) { delete transcript; }

const char* isofuse_transcript_text(const isofuse_transcript* transcript) {
  return transcript->text.c_str();
}

const char* isofuse_transcript_language(const isofuse_transcript* transcript) {
  return transcript->language.c_str();
}

const char* isofuse_transcript_segment(const isofuse_transcript* transcript, size_t index,
                                       double* start, double* end) {
  if (index >= transcript->segments.size()) return nullptr;
  const isofuse::Segment& segment = transcript->segments[index];
  c_api::SetIfWanted(start, segment.start);
  c_api::SetIfWanted(end, segment.end);
  return segment.text.c_str();
}

const int32_t* isofuse_transcript_tokens(const isofuse_transcript* transcript, size_t index,
                                         size_t* count) {
  const bool exists = index < transcript->segments.size();
  *count = exists ? transcript->segments[index].tokens.size() : 0;
  return exists ? transcript->segments[index].tokens.data() : nullptr;
}
