// schema_walks VOCABULARY.gguf WALKS, for check_walks.py. For each schema on standard input, one to
// a line, prints a line with its refusal or with random replies. Standard error gets the times.
#include <algorithm>
#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>

#include "models/files/gguf.h"
#include "models/text/load_tokenizer.h"
#include "tests/engine/schema/walking.h"

namespace isofuse::schema {
namespace {

constexpr int kMostTokens = 1000;

class Times {
 public:
  template <typename Work>
  decltype(auto) Of(Work work) {
    const double start = Now();
    decltype(auto) result = work();
    microseconds_.push_back(Now() - start);
    return result;
  }

  void Report(const char* what) {
    if (microseconds_.empty()) return;
    std::ranges::sort(microseconds_);
    const auto at = [&](size_t percent) {
      return microseconds_[(microseconds_.size() - 1) * percent / 100];
    };
    std::cerr << microseconds_.size() << ' ' << what << ", in us of CPU time: median " << at(50)
              << ", 99th percentile " << at(99) << ", most " << at(100) << '\n';
  }

 private:
  static double Now() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) * 1e6 + static_cast<double>(time.tv_nsec) / 1e3;
  }

  std::vector<double> microseconds_;
};

void WalkEach(const Tokenizer& tokenizer, int walks) {
  const SortedVocabulary vocabulary(tokenizer, tokenizer.size(), {tokenizer.eos().value()});
  Walker walker(vocabulary);
  Times compiles;
  Times masks;
  const auto allowed = [&](Constraint& constraint) -> const TokenMask& {
    return masks.Of([&]() -> const TokenMask& { return constraint.Allowed(); });
  };
  for (std::string schema; std::getline(std::cin, schema);) {
    const absl::StatusOr<Language> language = compiles.Of([&] { return Compile(schema); });
    nlohmann::json line = nlohmann::json::array();
    if (!language.ok()) line = std::string(language.status().message());
    for (int walk = 0; language.ok() && walk < walks; ++walk) {
      if (const auto text = walker.Walk(*language, kMostTokens, allowed)) line.push_back(*text);
    }
    std::cout << line << '\n';
  }
  compiles.Report("schemas");
  masks.Report("masks");
}

}  // namespace
}  // namespace isofuse::schema

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const isofuse::Gguf file = isofuse::Gguf::Open(arguments[1]).value();
  isofuse::schema::WalkEach(isofuse::LoadTokenizer(file).value(), std::stoi(arguments[2]));
}
