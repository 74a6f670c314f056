#include "engine/load/memory.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/load/host_memory.h"
#include "graph/arithmetic.h"

namespace isofuse {
namespace {

constexpr int kContextGrain = 8192;
// A longer context may take as much as the weights do. A small model's may take a multiple, up to
// this, since such models reason at length too.
constexpr size_t kSmallModelMultiple = 8;
constexpr size_t kSmallModelCache = size_t{4} << 30;

std::string Needed(size_t bytes) { return absl::StrCat(CeilDiv(bytes, 1'000'000), " MB"); }
std::string Given(size_t bytes) { return absl::StrCat(bytes / 1'000'000, " MB"); }

size_t DeviceRoom(const Blueprint& blueprint, const LoadOptions& options) {
  const size_t free = blueprint.room.device_bytes;
  return options.device_memory > 0 ? std::min(free, options.device_memory) : free;
}

absl::StatusOr<Footprint> Measure(const Blueprint& blueprint) {
  const Plan& plan = blueprint.plan;
  const Backend& backend = *blueprint.backend;
  const auto runs = [&](const Op& op) { return backend.Supports(plan.graph, op).ok(); };
  // What cannot be compiled can still be inspected.
  return std::ranges::all_of(plan.graph.ops, runs) ? backend.Measure(plan) : Footprint::Of(plan);
}

absl::StatusOr<size_t> DeviceBytesWithDraft(const Blueprint& blueprint) {
  size_t bytes = 0;
  for (const Blueprint* each = &blueprint; each != nullptr; each = each->draft.get()) {
    ASSIGN_OR_RETURN(const Footprint footprint, Measure(*each));
    bytes += footprint.device_bytes;
  }
  return bytes;
}

// Of one model, without its draft.
absl::Status PlaceWithin(size_t room, Blueprint& blueprint) {
  const Placements placements(blueprint.plan.graph);
  const auto take = [&](int level) -> absl::StatusOr<size_t> {
    blueprint.plan.placement = placements[level];
    ASSIGN_OR_RETURN(blueprint.footprint, Measure(blueprint));
    return blueprint.footprint.device_bytes;
  };
  ASSIGN_OR_RETURN(const size_t least, take(placements.last()));
  ASSIGN_OR_RETURN(const size_t most, take(0));
  blueprint.least_device_bytes = std::min(least, most);
  if (most <= std::max(room, least)) return absl::OkStatus();
  int too_low = 0;
  int enough = placements.last();
  // Level 1 is tried first, since the windows of the next few may take more than they save.
  for (int level = 1; least <= room && too_low + 1 < enough; level = (too_low + enough) / 2) {
    ASSIGN_OR_RETURN(const size_t bytes, take(level));
    (bytes <= room ? enough : too_low) = level;
  }
  return take(enough).status();
}

std::string WhatWentWhere(const Blueprint& blueprint) {
  const MemoryEstimate memory = MemoryOf(blueprint);
  if (memory.host_bytes == 0) return "";
  std::string what = blueprint.plan.placement.summary;
  if (blueprint.draft && blueprint.draft->footprint.host_bytes > 0)
    absl::StrAppend(&what, what.empty() ? "" : ", ", "part of the draft");
  return absl::StrCat(Needed(memory.device_bytes), " are on ", blueprint.info.device.name, " and ",
                      Needed(memory.host_bytes), " stay in host memory: ", what);
}

}  // namespace

MemoryEstimate MemoryOf(const Blueprint& blueprint) {
  MemoryEstimate memory = blueprint.draft ? MemoryOf(*blueprint.draft) : MemoryEstimate();
  memory.weight_bytes += blueprint.plan.weight_bytes();
  memory.cache_bytes += blueprint.plan.state_bytes();
  memory.working_bytes += blueprint.plan.arena_bytes;
  memory.device_bytes += blueprint.footprint.device_bytes;
  memory.host_bytes += blueprint.footprint.host_bytes;
  memory.least_device_bytes += blueprint.least_device_bytes;
  return memory;
}

absl::Status GrowContext(Blueprint& blueprint, int longest, const LoadOptions& options,
                         absl::FunctionRef<absl::Status(int context)> replan) {
  const int shortest = blueprint.info.context;
  if (longest <= shortest) return absl::OkStatus();
  const int chunk = blueprint.info.prefill_chunk;
  const MemoryEstimate memory = MemoryOf(blueprint);
  ASSIGN_OR_RETURN(const size_t before, DeviceBytesWithDraft(blueprint));
  size_t room = DeviceRoom(blueprint, options);
  if (blueprint.backend->device().unified_memory) room = std::min(room, AvailableHostBytes());
  const size_t spare = room - std::min(room, before);
  // Others may want the device too, unless the caller has said how much of it to use.
  size_t allowance = std::min(
      room == options.device_memory ? spare : spare / 2,
      std::clamp(kSmallModelCache, memory.weight_bytes, kSmallModelMultiple * memory.weight_bytes));
  if (const size_t budget = options.memory_budget; budget > 0)
    allowance = std::min(allowance, budget - std::min(budget, memory.total_bytes()));

  // A cache of a given size is paid for already.
  const size_t per_position = options.cache_tokens > 0 ? 0 : blueprint.info.kv_bytes_per_position;
  size_t grains = std::min<size_t>(allowance / (per_position * kContextGrain + 1),
                                   CeilDiv(longest - shortest, kContextGrain));
  if (grains == 0) return absl::OkStatus();
  for (; grains > 0; grains /= 2) {
    RETURN_IF_ERROR(replan(std::min(shortest + static_cast<int>(grains) * kContextGrain, longest)));
    ASSIGN_OR_RETURN(const size_t after, DeviceBytesWithDraft(blueprint));
    if (after <= before + allowance && blueprint.info.prefill_chunk >= chunk &&
        MemoryOf(blueprint).total_bytes() <= memory.total_bytes() + allowance) {
      return absl::OkStatus();
    }
  }
  return replan(shortest);
}

absl::Status PlaceWeights(Blueprint& blueprint, const LoadOptions& options) {
  size_t room = DeviceRoom(blueprint, options);
  // A draft runs several times for each step of the model, so it has the first claim.
  if (Blueprint* draft = blueprint.draft.get()) {
    RETURN_IF_ERROR(PlaceWithin(0, blueprint));
    RETURN_IF_ERROR(PlaceWithin(room - std::min(room, blueprint.least_device_bytes), *draft));
    room -= std::min(room, draft->footprint.device_bytes);
  }
  RETURN_IF_ERROR(PlaceWithin(room, blueprint));
  blueprint.info.placement = WhatWentWhere(blueprint);
  return absl::OkStatus();
}

std::string Needs(const Blueprint& blueprint) {
  const MemoryEstimate memory = MemoryOf(blueprint);
  return absl::StrCat(blueprint.has_draft() ? "with its draft, " : "", "the model needs ",
                      Needed(memory.total_bytes()), " (", Needed(memory.cache_bytes),
                      " for a cache of ", blueprint.info.cache_tokens, " tokens)");
}

absl::Status CheckMemory(const Blueprint& blueprint, const LoadOptions& options) {
  const MemoryEstimate memory = MemoryOf(blueprint);
  const DeviceDescription& device = blueprint.backend->device();
  const Footprint& free = blueprint.room;
  const auto refuse = [&](const auto&... parts) {
    return absl::ResourceExhaustedError(absl::StrCat(Needs(blueprint), parts...));
  };
  if (options.memory_budget > 0 && memory.total_bytes() > options.memory_budget)
    return refuse(", but the budget has ", Given(options.memory_budget));
  const size_t in_all = memory.device_bytes + (device.unified_memory ? memory.host_bytes : 0);
  if (in_all > free.device_bytes) {
    const bool as_said = in_all == memory.total_bytes();
    return refuse(as_said ? "" : "; the device must hold at least " + Needed(in_all), ", but ",
                  device.name, " has ", Given(free.device_bytes), " to spare");
  }
  if (memory.device_bytes > DeviceRoom(blueprint, options)) {
    return refuse(", and at least ", memory.device_bytes,
                  " bytes on the device, but device_memory (--device-memory) allows ",
                  options.device_memory);
  }
  if (memory.host_bytes == 0) return absl::OkStatus();
  const size_t host = std::min(free.host_bytes, AvailableHostBytes());
  if (memory.host_bytes <= host) return absl::OkStatus();
  return refuse("; beside ", Needed(memory.device_bytes), " on ", device.name, ", that leaves ",
                Needed(memory.host_bytes), " for the host, which has ", Given(host), " to spare");
}

}  // namespace isofuse
