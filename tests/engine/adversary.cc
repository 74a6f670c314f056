#include "tests/engine/adversary.h"

#include <memory>
#include <new>
#include <random>
#include <utility>

#include "engine/api/model_impl.h"
#include "engine/base/internals.h"
#include "engine/scheduler/draft_model.h"

namespace isofuse::testing {
namespace {

std::unique_ptr<Program> Compile(const Blueprint& model) {
  return model.backend->Compile(model.plan).value();
}

class Adversary final : public Proposer {
 public:
  Adversary(Blueprint model, uint32_t seed)
      : model_(std::move(model)),
        vocabulary_(model_.info.vocabulary_size),
        twin_(model_.plan, Compile(model_), vocabulary_, {}),
        random_(seed) {}

  GuessCosts costs() const override { return {}; }
  bool runs_ahead() const override { return false; }

  void Propose(std::span<Inquiry> inquiries) override {
    twin_.Propose(inquiries);
    for (Inquiry& inquiry : inquiries) {
      std::vector<TokenId>& guesses = inquiry.guesses;
      if (guesses.empty()) continue;
      const size_t place = random_() % guesses.size();
      if (OneIn(2)) guesses[place] = (guesses[place] + 1) % vocabulary_;
      if (OneIn(8)) guesses.resize(place);
      if (OneIn(30)) inquiry.failure = absl::InternalError("no more guesses");
    }
    if (OneIn(100)) throw std::bad_alloc();
  }

 private:
  bool OneIn(int count) { return random_() % count == 0; }

  const Blueprint model_;
  const int vocabulary_;
  DraftModel twin_;
  std::mt19937 random_;
};

}  // namespace

Model LoadWithAdversary(const std::filesystem::path& path, LoadOptions options, uint32_t seed) {
  const ModelFiles files = ModelFiles::Open(path).value();
  // Either makes replies guess by default. Heads also bring their way of taking guesses back.
  options.draft = files.FindHeads().value() == HeadsIn::kModel ? "mtp" : path;
  auto model = std::make_shared<Model::Impl>(MakeBlueprint(files, options).value(), nullptr);
  options.draft = "off";
  model->shares_prefixes = options.share_prefixes;
  const Blueprint& blueprint = model->blueprint;
  model->scheduler.emplace(
      blueprint.plan, Compile(blueprint),
      std::make_unique<Adversary>(MakeBlueprint(files, options).value(), seed));
  return Internals::Wrap<Model>(std::move(model));
}

}  // namespace isofuse::testing
