// How the launches of one product get their input, and which shader and grid each takes. No choice
// here changes a bit, except between the two sets of shaders, and that one is the device's.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/vulkan/lowering/expert_batches.h"
#include "backends/vulkan/lowering/lowering.h"

namespace isofuse::vulkan {

// With experts, the tokens are the places of their batches or, in a small step, the slots, each
// alone.
class Multiplier {
 public:
  // Each emits what its input needs before any product.
  static std::unique_ptr<Multiplier> WithHalfMatrices(Lowering& to, const ops::Product& op);
  static std::unique_ptr<Multiplier> Portable(Lowering& to, const ops::Product& op);

  virtual ~Multiplier() = default;

  // `params` has the results, the residual and the gate. `variant` has its activations.
  Launch& Emit(const Stack& stack, ProductParams params, uint variant = 0);

 protected:
  // With fewer tiles than this, a workgroup takes one, so that there are enough of them.
  static constexpr uint kManyTiles = 1024;

  struct Mapping {
    Kernel kernel;
    Grid grid;
  };

  Multiplier(Lowering& to, const ops::Product& op);

  // Also tells `params` of the staged input, if there is one.
  virtual Mapping Map(const Stack& stack, uint tiles, ProductParams& params) = 0;

  bool IsLone() const { return tokens_ == 1 || (op_.experts && !batches_); }

  // Whether a shader that walks the whole depth has enough to do in `grid`.
  bool AreMany(const Grid& grid) const;

  Region Scratch(const std::string& purpose, size_t token_bytes);
  Gathering Gather() { return {batches_ ? to_.Read(batches_->table) : 0, sharers_}; }
  RowSource Source();

  Lowering& to_;
  const ops::Product& op_;
  const std::optional<ExpertBatches> batches_;
  const uint depth_;
  uint results_;
  uint tokens_;
  uint sharers_;
};

}  // namespace isofuse::vulkan
