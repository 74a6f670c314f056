#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "graph/status.h"
#include "models/adapters/adapter.h"

namespace isofuse {

// Hands out each of an adapter's tensors once, and checks its shape. The first error is kept.
class AdapterSupply {
 public:
  AdapterSupply() = default;  // Of no adapter.
  explicit AdapterSupply(Adapter adapter) : adapter_(std::move(adapter)) {}

  Container container() const { return adapter_.container; }

  // `gguf_name` is what GGUF calls the model's family.
  void CheckArchitecture(std::string_view gguf_name);

  // Puts an embedding or a head that the adapter holds whole in the place of the model's.
  void ReplaceTables(Tensors& model, Container container);

  // The update of a matrix of this shape, by its name in the adapter. `down_transposed` says
  // that its first factor has a row for each input.
  std::optional<LowRank> Take(const std::string& matrix, int rows, int columns,
                              bool down_transposed = false);

  void Drop(const std::string& matrix) { adapter_.updates.erase(matrix); }

  // The first error, or else the first tensor that is left over.
  absl::Status Finish();

 private:
  std::optional<Weight> TakeWhole(const std::string& name, const Weight& like);
  bool HasShape(const Weight& weight, int rows, int columns);
  void Refuse(const std::string& problem);

  Adapter adapter_;  // Without what has been taken.
  absl::Status status_;
};

}  // namespace isofuse
