#include "models/families/family.h"

#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"

namespace isofuse {
namespace {

constexpr std::array kFamilies = {&kGemma2, &kGemma3, &kGpt2,  &kLlama,   &kMistral,
                                  &kPhi3,   &kQwen2,  &kQwen3, &kQwen3Moe};

const Family* FindFamily(Settings& settings) {
  constexpr Name kKey = {"model_type", "general.architecture"};
  const std::optional<std::string> wanted = settings.Find<std::string>(kKey);
  if (!wanted) {
    settings.Refuse("key ", Quoted(settings.Key(kKey)), " is missing");
    return nullptr;
  }
  std::vector<std::string> supported;
  for (const Family* family : kFamilies) {
    const std::string_view name = family->name.in(settings.container());
    if (name.empty()) continue;
    if (name == *wanted) return family;
    supported.emplace_back(name);
  }
  settings.RefuseAsUnsupported("architecture ", Quoted(*wanted),
                               " is not supported (supported: ", absl::StrJoin(supported, ", "),
                               ")");
  return nullptr;
}

}  // namespace

absl::StatusOr<Architecture> ReadArchitecture(Settings& settings) {
  const Family* family = FindFamily(settings);
  if (family == nullptr) return settings.status();
  if (settings.Has({.folder = "quantization_config"})) {
    settings.RefuseAsUnsupported(
        "folders with a quantization_config are not supported; use a GGUF file");
  }
  const DecoderConfig config = family->read_config(settings);
  RETURN_IF_ERROR(settings.status());
  return Architecture{family, config};
}

}  // namespace isofuse
