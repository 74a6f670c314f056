#include "tools/hub/settings.h"

#include <cstdlib>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace isofuse::tools::hub {
namespace {

std::string Variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

bool IsSet(const char* name) {
  const std::string value = absl::AsciiStrToLower(Variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string WithHome(std::string path) {
  if (path.starts_with("~/")) path.replace(0, 1, Variable("HOME", "."));
  return path;
}

std::string Token(const std::string& home) {
  if (IsSet("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string stored;
  std::ifstream(WithHome(Variable("HF_TOKEN_PATH", home + "/token"))) >> stored;
  return std::string(
      absl::StripAsciiWhitespace(Variable("HF_TOKEN", Variable("HUGGING_FACE_HUB_TOKEN", stored))));
}

}  // namespace

Settings Settings::FromEnvironment() {
  const std::string home =
      Variable("HF_HOME", Variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
  const std::string endpoint = Variable("HF_ENDPOINT", "https://huggingface.co");
  return {
      .endpoint = std::string(absl::StripSuffix(endpoint, "/")),
      .cache = WithHome(Variable("HF_HUB_CACHE", Variable("HUGGINGFACE_HUB_CACHE", home + "/hub"))),
      .token = Token(home),
      .offline = IsSet("HF_HUB_OFFLINE")};
}

}  // namespace isofuse::tools::hub
