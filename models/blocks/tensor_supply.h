#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/status.h"
#include "models/files/name.h"
#include "models/files/tensors.h"

namespace isofuse {

// Whether a graph will run, or only be measured. Matrices are then not rearranged.
enum class Purpose : uint8_t { kRun, kDescribe };

// Hands out each of a model's tensors once, by a name as in tensor_names.h, and checks its shape.
// The first error is kept. A weight that comes with one has the right shape and no data, so that a
// family can go on emitting.
class TensorSupply {
 public:
  TensorSupply(Container container, Tensors tensors, Purpose purpose);

  Container container() const { return container_; }
  bool ok() const { return status_.ok(); }
  void SetLayer(std::string layer) { layer_ = std::move(layer); }  // What "*" stands for.
  std::string FullName(Name name, std::string_view suffix = ".weight") const;

  // Null if there is none.
  const Weight* Find(Name name, std::string_view suffix = ".weight") const;

  // Tells a tensor that a model does without from one that a layer has lost.
  bool IsInSomeLayer(Name name, std::string_view suffix = ".weight") const;

  Weight Take(Name name, int rows, int columns, std::string_view suffix = ".weight");

  // `stacked` matrices, one below the other. A weight comes with the scales that lie beside it.
  Weight Take(const std::string& full_name, int rows, int columns, int stacked = 1);

  Weight TakeUnscaled(const std::string& name, int64_t rows, int columns);

  // In F32, with `change` applied to each value.
  Weight TakeFloats(
      Name name, int rows, int columns, std::string_view suffix = ".weight",
      absl::FunctionRef<float(float)> change = [](float value) { return value; });

  void Drop(Name name);
  void DropLayer(int layer);
  void DropAllUnder(std::string_view start);

  // A weight like `shape`, whose bytes `fill` writes.
  Weight Make(Weight shape, absl::FunctionRef<void(std::byte*)> fill) const;
  Weight Transposed(const Weight& weight);
  Weight PickRows(const Weight& weight, std::span<const int> rows, std::string_view label) const;

  void Refuse(std::string_view tensor, std::string_view problem);

  // The first error, or else the first tensor that is left over.
  absl::Status Finish();

 private:
  Weight WithGgufScales(const Weight& weight, int stacked);
  Weight WithFp8Scales(const std::string& key, const Weight& weight, int stacked);

  Container container_;
  Tensors tensors_;                 // Those not yet taken.
  std::set<std::string> patterns_;  // The names of all, with "*" for the layer's number.
  Purpose purpose_;
  std::string layer_;
  absl::Status status_;
};

// Shares the data.
Weight Times(const Weight& weight, float factor);

// The listed columns of each row, in F32.
Weight PickColumns(const Weight& weight, std::span<const int> columns, std::string_view label);

}  // namespace isofuse
