// LoRA adapters, as their files have them. blocks/adapter_supply.h fits one to a model.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "graph/status.h"
#include "models/files/name.h"
#include "models/files/tensors.h"

namespace isofuse {

// What an adapter adds to a matrix: scale * up * down. LoRA's paper calls them B and A.
struct LowRank {
  int rank() const { return up.columns; }

  Weight down;
  Weight up;
  float scale = 1;
};

struct Adapter {
  std::filesystem::path path;
  Container container = Container::kFolder;  // Decides its names, and the order of its rows.
  std::string base_model;                    // What it was made for, if it says.
  std::string architecture;                  // In GGUF.
  std::map<std::string, LowRank> updates;    // By the matrix's name, without ".weight".
  Tensors whole;                             // All its other tensors.

  // For a matrix without an update: the tensor that is missing, if the settings promise one.
  std::function<std::optional<std::string>(const std::string& matrix)> promised;
};

// A PEFT folder or a GGUF file.
absl::StatusOr<Adapter> ReadAdapter(const std::filesystem::path& path);

}  // namespace isofuse
