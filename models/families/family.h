#pragma once

#include "graph/status.h"
#include "models/families/config.h"
#include "models/families/decoder.h"
#include "models/files/name.h"
#include "models/files/settings.h"

namespace isofuse {

struct Family {
  Name name;  // "model_type" in config.json, and "general.architecture" in GGUF.
  DecoderConfig (*read_config)(Settings& settings);
  Decoder::Layer layer;
};

extern const Family kGemma2;
extern const Family kGemma3;
extern const Family kGpt2;
extern const Family kLlama;
extern const Family kMistral;
extern const Family kPhi3;
extern const Family kQwen2;
extern const Family kQwen3;
extern const Family kQwen3Moe;

struct Architecture {
  const Family* family = nullptr;
  DecoderConfig config;
};

absl::StatusOr<Architecture> ReadArchitecture(Settings& settings);

}  // namespace isofuse
