#include "backends/cpu/driver/instruction_set.h"

#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "hwy/targets.h"

#if HWY_ARCH_X86_64
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif HWY_ARCH_ARM_A64
#include <sys/auxv.h>
#endif

namespace isofuse::cpu {
namespace {

#if HWY_ARCH_X86_64
struct ExtendedFeatures {
  explicit ExtendedFeatures(unsigned page) { __get_cpuid_count(7, page, &eax, &ebx, &ecx, &edx); }

  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// Linux wants to be asked, since the tiles make signal frames larger.
bool MayUseTiles() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return (ExtendedFeatures(0).edx >> 24 & 3) == 3 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}
#endif

std::vector<InstructionSet> Detect() {
  using enum Integers;
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<InstructionSet> sets;
  const auto add = [&](const InstructionSet& set, bool present = true) {
    if (present && (usable & set.target) != 0) sets.push_back(set);
  };
#if HWY_ARCH_X86_64
  const bool vnni = (ExtendedFeatures(0).ecx >> 11 & 1) != 0;
  add({"amx", "AVX-512 with AMX", HWY_AVX3, kTiles}, vnni && MayUseTiles());
  add({"avx512-vnni", "AVX-512 with VNNI", HWY_AVX3, kBytes}, vnni);
  add({"avx512", "AVX-512", HWY_AVX3, kPairs});
  add({"avx2-vnni", "AVX2 with VNNI", HWY_AVX2, kBytes}, (ExtendedFeatures(1).eax >> 4 & 1) != 0);
  add({"avx2", "AVX2", HWY_AVX2, kPairs});
  add({"plain", "plain code", HWY_STATIC_TARGET, kPairs}, HWY_STATIC_TARGET > HWY_AVX2);
#elif HWY_ARCH_ARM_A64
  const int64_t best = usable & -usable & (HWY_EMU128 - 1);
  add({"neon-dot", "NEON with dot products", best, kBytes},
      (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0);
  add({"neon", "NEON", best, kPairs});
#endif
  if (sets.empty()) sets.push_back({"plain", "plain code", HWY_STATIC_TARGET, kPairs});
  return sets;
}

const InstructionSet*& Chosen() {
  static const InstructionSet* chosen = InstructionSets().data();
  return chosen;
}

absl::Status UseByKey(const char* key) {
  if (key == nullptr || *key == '\0') return absl::OkStatus();
  std::string known;
  for (const InstructionSet& set : InstructionSets()) {
    if (set.key == key) {
      UseInstructionSet(set);
      return absl::OkStatus();
    }
    known.append(known.empty() ? "" : ", ").append(set.key);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("ISOFUSE_CPU is '", key, "', but this processor has only ", known));
}

}  // namespace

std::span<const InstructionSet> InstructionSets() {
  static const std::vector<InstructionSet> sets = Detect();
  return sets;
}

const InstructionSet& CurrentInstructionSet() { return *Chosen(); }

void UseInstructionSet(const InstructionSet& set) {
  Chosen() = &set;
  hwy::DisableTargets(set.target - 1);  // The better ones have the lower bits.
}

absl::Status UseRequestedInstructionSet() {
  static const absl::Status status = UseByKey(std::getenv("ISOFUSE_CPU"));
  return status;
}

}  // namespace isofuse::cpu
