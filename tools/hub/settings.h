#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace isofuse::tools::hub {

struct Settings {
  // From the variables and the token file that huggingface_hub reads.
  static Settings FromEnvironment();

  std::string endpoint;
  std::filesystem::path cache;
  std::string token;
  bool offline = false;
  // Asks for the newest commit even if the cache holds the model.
  bool update = false;
  // How often a request is repeated without getting further. Each wait is twice the one before.
  int retries = 5;
  std::chrono::milliseconds first_wait{500};
};

}  // namespace isofuse::tools::hub
