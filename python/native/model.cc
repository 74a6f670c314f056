#include <algorithm>

#include "python/native/options.h"
#include "python/native/results.h"
#include "tools/common/crew.h"

namespace isofuse::python {
namespace {

// Each outcome is a completion's fields or an exception. Unless the batch `goes_on`, the first
// failure ends it and is thrown.
nb::list GenerateAll(const Model& model,
                     const std::vector<std::pair<ChatPrompt, nb::dict>>& prompts,
                     const std::string& scope, bool goes_on, nb::handle on_progress) {
  LongCall call(on_progress);
  std::vector<Request> requests;
  for (const auto& [prompt, keywords] : prompts) {
    GenerateOptions options = ToGenerateOptions(keywords);
    options.reply_format = prompt.reply_format;
    options.stop_token = call.token();
    requests.push_back({prompt.tokens, std::move(options), nullptr, scope});
  }
  size_t done = 0;
  const auto on_done = [&](size_t /*index*/, const Result<Completion>& outcome) {
    call.Report(static_cast<double>(++done));
    if (!outcome && !goes_on) call.Stop();
  };
  nb::list outcomes;
  for (const auto& outcome : call.Run([&] { return model.GenerateBatch(requests, on_done); })) {
    if (!outcome && !goes_on) throw tools::Failure(outcome.error());
    outcomes.append(outcome ? Fields(*outcome) : ToException(outcome.error()));
  }
  return outcomes;
}

// The log-probabilities of each continuation's tokens. Scoring blocks, so it takes a thread for
// each sequence of a step.
nb::list ScoreAll(const Model& model, const Tokens& prompt,
                  const std::vector<Tokens>& continuations, nb::handle on_progress) {
  const size_t threads = std::min<size_t>(model.info().step_sequences, continuations.size());
  LongCall call(on_progress);
  std::vector<std::vector<float>> logprobs(continuations.size());
  call.Run([&] {
    tools::Crew crew;
    const std::stop_callback forward(call.token(), [&] { crew.Stop(); });
    Guarded<Session> start = {Must(model.StartSession())};
    Must(start.value.Append(prompt));
    Must(start.value.Prefill(crew.token()));
    std::atomic<size_t> next = 0;
    std::atomic<size_t> done = 0;
    crew.Run(static_cast<int>(threads), [&] {
      for (size_t i = next++; i < continuations.size(); i = next++) {
        Session fork = Must(start.Locked(std::mem_fn(&Session::Fork)));
        logprobs[i] = Logprobs(Must(fork.Score(continuations[i], {.stop_token = crew.token()})));
        call.Report(static_cast<double>(++done));
      }
    });
    call.Report(static_cast<double>(done));
  });
  nb::list arrays;
  for (std::vector<float>& row : logprobs) arrays.append(ToArray(std::move(row)));
  return arrays;
}

// The vectors, one after another, and the length of each.
nb::tuple EmbedAll(const Model& model, const std::vector<std::string>& texts,
                   const nb::dict& keywords, nb::handle on_progress) {
  Embeddings vectors = Watched(ToEmbedOptions(keywords), on_progress,
                               [&](const auto& options) { return model.Embed(texts, options); });
  return nb::make_tuple(ToArray(std::move(vectors.values)), vectors.dimensions);
}

nb::object RerankAll(const Model& model, std::string_view query,
                     const std::vector<std::string>& documents, const nb::dict& keywords,
                     nb::handle on_progress) {
  const auto rerank = [&](const auto& options) { return model.Rerank(query, documents, options); };
  return ToArray(Watched(ToRerankOptions(keywords), on_progress, rerank).scores);
}

}  // namespace

void BindModel(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", Load<Model>)
      .def("info", [](const Model& model) { return Fields(model.info()); })
      .def("tokenizer", [](const Model& model) { return Must(model.codec()); })
      .def(
          "statistics",
          [](const Model& model) { return Fields(WithoutGil([&] { return model.statistics(); })); })
      .def("fingerprint",
           [](const Model& model) { return Must(WithoutGil([&] { return model.Fingerprint(); })); })
      .def("generate", GenerateAll)
      .def("score", ScoreAll)
      .def("embed", EmbedAll)
      .def("rerank", RerankAll);
}

}  // namespace isofuse::python
