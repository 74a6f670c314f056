// fuzz TARGET_FOLDER [LIBFUZZER_OPTION...]: the folder is named after the target, and is its
// corpus.
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "tests/fuzz/targets.h"

namespace {

const isofuse::testing::FuzzTarget* target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  // A file in that folder, in its place, is run once.
  const std::filesystem::path path = *count > 1 ? (*arguments)[1] : "";
  const std::filesystem::path corpus =
      is_regular_file(path) ? path.parent_path() : (path / "").parent_path();
  for (const auto& candidate : isofuse::testing::FuzzTargets()) {
    if (corpus.filename() == candidate.name) target = &candidate;
  }
  if (target == nullptr) {
    std::cerr << "the first argument must be a folder named as one of these:\n";
    for (const auto& known : isofuse::testing::FuzzTargets())
      std::cerr << "  " << known.name << "\n";
    std::exit(2);
  }
  create_directories(corpus);
  for (int i = 0; const std::string& seed : target->seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(i++)), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::Status status = target->read({reinterpret_cast<const char*>(data), size});
  if (status.message().find('\n') != std::string::npos) {
    std::cerr << "a refusal of several lines: " << status << "\n";
    std::abort();
  }
  return 0;
}
