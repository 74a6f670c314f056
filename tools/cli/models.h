#pragma once

#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "isofuse/isofuse.h"
#include "tools/cli/arguments.h"

namespace isofuse::tools::cli {

// The local path of MODEL, which is downloaded if it is on the hub.
std::filesystem::path LocateModel(const Arguments& arguments);
std::filesystem::path LocateTokenizer(const Arguments& arguments);

// The options of loading, with the draft located likewise.
LoadOptions LoadOptionsOf(const Arguments& arguments);

Model LoadModel(const Arguments& arguments);
SpeechModel LoadSpeechModel(const Arguments& arguments);

// Such as "cuda: NVIDIA H100".
std::string Describe(const Device& device);

// A KV cache in which `sequences` of `length` tokens fit side by side.
int CacheFor(int sequences, int length);

std::vector<TokenId> RandomTokens(const Model& model, int count, std::mt19937& random);

}  // namespace isofuse::tools::cli
