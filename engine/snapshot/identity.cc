#include "engine/snapshot/identity.h"

#include <elf.h>
#include <link.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <set>
#include <span>
#include <string>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graph/arithmetic.h"
#include "graph/dump.h"
#include "models/blocks/rope.h"

namespace isofuse {
namespace {

uint64_t Hash(std::span<const std::byte> bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t Hash(const std::string& text) { return Hash(std::as_bytes(std::span(text))); }

std::span<const std::byte> BytesOfSegment(const dl_phdr_info& module, const ElfW(Phdr) & header) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
  return {reinterpret_cast<const std::byte*>(module.dlpi_addr + header.p_vaddr), header.p_memsz};
}

std::span<const std::byte> FindBuildId(std::span<const std::byte> notes, size_t alignment) {
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes.size();) {
    ElfW(Nhdr) note;
    std::memcpy(&note, &notes[at], sizeof(note));
    at = RoundUp(at + sizeof(note) + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID) return notes.subspan(at, note.n_descsz);
    at = RoundUp(at + note.n_descsz, alignment);
  }
  return {};
}

// The linker's digest of the program or shared library that holds this code. May be empty.
std::span<const std::byte> OwnBuildId() {
  std::span<const std::byte> id;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t /*size*/, void* result) {
        auto& found = *static_cast<std::span<const std::byte>*>(result);
        const std::span headers(module->dlpi_phdr, module->dlpi_phnum);
        const auto here = reinterpret_cast<uintptr_t>(&OwnBuildId) - module->dlpi_addr;
        const auto holds_this_code = [&](const ElfW(Phdr) & header) {
          return header.p_type == PT_LOAD && here - header.p_vaddr < header.p_memsz;
        };
        if (std::ranges::none_of(headers, holds_this_code)) return 0;
        for (const ElfW(Phdr) & header : headers) {
          if (header.p_type != PT_NOTE || !found.empty()) continue;
          found = FindBuildId(BytesOfSegment(*module, header), std::max<size_t>(header.p_align, 4));
        }
        return 1;
      },
      &id);
  return id;
}

// A sum, so that the order in which a family emits its weights may change.
uint64_t ModelIdentity(const Graph& graph) {
  uint64_t sum = 0;
  for (const Weight& weight : graph.weights) {
    if (weight.name != kRopeTableName) sum += Hash(weight.data, Hash(weight.name));
    if (weight.scales.values)
      sum += Hash(std::as_bytes(std::span(*weight.scales.values)), Hash(weight.name));
  }
  return sum;
}

// Portable devices are all alike, in any build of one version. 0 if it cannot be told.
uint64_t ArithmeticIdentity(const DeviceDescription& device) {
  if (device.portable())
    return Hash(absl::StrCat(ISOFUSE_VERSION, " portable ", kPortableRevision));
  const std::span<const std::byte> build = OwnBuildId();
  if (build.empty()) return 0;
  return Hash(build, Hash(absl::StrCat(device.backend, device.name, device.arithmetic)));
}

// Portable back ends may fuse a graph differently. That shows in a page only through which
// attention is fused, which norms have partial sums, and the order in which states are written.
std::string PortableOutline(const Graph& unfused, const Graph& fused) {
  std::string states;
  std::set<std::string> regrouped;
  for (const Op& op : fused.ops) {
    for (const ValueId id : OperandsOf(op).outputs) {
      const bool made_by_fusion = static_cast<size_t>(id) >= unfused.values.size();
      if (made_by_fusion || std::holds_alternative<ops::Attention>(op))
        regrouped.insert(fused[id].name);
      if (fused[id].shape.is_state()) absl::StrAppend(&states, fused[id].name, "\n");
    }
  }
  return absl::StrCat(ToText(unfused), states, absl::StrJoin(regrouped, "\n"));
}

uint64_t CacheIdentity(const Blueprint& blueprint) {
  const DeviceDescription& device = blueprint.backend->device();
  const uint64_t arithmetic = ArithmeticIdentity(device);
  if (arithmetic == 0) return 0;
  const Graph fused = blueprint.fused_without_heads.value_or(blueprint.plan.graph);
  const std::string graph =
      device.portable() ? PortableOutline(blueprint.unfused, fused) : ToText(fused);
  uint64_t hash = Hash(std::as_bytes(std::span(graph)), arithmetic);
  // The graph's text has every setting but those that went into its tables of rotations.
  for (const Op& op : blueprint.unfused.ops) {
    if (const auto* rope = std::get_if<ops::Rope>(&op)) {
      const Weight& table = blueprint.unfused[rope->rotation.table];
      hash = Hash(table.data.last(table.row_bytes()), hash);
    }
  }
  return hash;
}

}  // namespace

Identity Identify(const Blueprint& blueprint) {
  return {ModelIdentity(blueprint.unfused), CacheIdentity(blueprint)};
}

}  // namespace isofuse
