#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/status.h"
#include "models/files/name.h"
#include "models/files/tensors.h"

namespace isofuse {

// Hands out each of a model's tensors once, by a name as in tensor_names.h, and checks its shape.
// The first error is kept. A weight that comes with one has the right shape and no data, so that a
// family can go on emitting.
class TensorSupply {
 public:
  TensorSupply(Container container, Tensors tensors)
      : container_(container), tensors_(std::move(tensors)) {}

  const absl::Status& status() const { return status_; }
  void SetLayer(int layer) { layer_ = layer; }

  // Null if there is none.
  const Weight* Find(Name name, std::string_view suffix = ".weight") const;

  Weight Take(Name name, int rows, int columns, std::string_view suffix = ".weight");
  Weight TakeTransposed(Name name, int rows, int columns);  // It is stored as columns x rows.
  std::vector<Weight> TakeExperts(Name name, int experts, int rows, int columns);

  void Refuse(std::string_view tensor, std::string_view problem);

  // The first error, or else the first tensor that is left over.
  absl::Status Finish();

 private:
  std::string FullName(Name name, std::string_view suffix = ".weight") const;
  Weight TakeExactly(const std::string& name, int rows, int columns);

  Container container_;
  Tensors tensors_;  // Those not yet taken.
  int layer_ = 0;
  absl::Status status_;
};

}  // namespace isofuse
