// Ranks answers by how likely the model finds them: score_example MODEL PROMPT ANSWER...
//
// Each answer is scored on its own thread, in a fork that shares the prompt's cache. The engine
// batches the threads' work, and each gets the bits that it would get alone.
#include <isofuse/isofuse.h>

#include <future>
#include <iostream>
#include <vector>

namespace {

int Fail(const isofuse::Error& error) {
  std::cerr << error.message() << '\n';
  return 1;
}

isofuse::Result<double> Score(isofuse::Session session, const isofuse::TextCodec& codec,
                              const char* answer) {
  const auto tokens = codec.Encode(answer, /*add_special_tokens=*/false);
  if (!tokens) return tokens.error();
  const auto scores = session.Score(*tokens);
  if (!scores) return scores.error();
  double logprob = 0;
  for (const isofuse::ScoredToken& token : *scores) logprob += token.logprob;
  return logprob;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: score_example MODEL PROMPT ANSWER...\n";
    return 2;
  }
  const auto model = isofuse::Model::Load(argv[1]);
  if (!model) return Fail(model.error());
  const auto& codec = model->codec();
  if (!codec) return Fail(codec.error());
  const auto prompt = codec->Encode(argv[2]);
  if (!prompt) return Fail(prompt.error());
  auto session = model->StartSession();
  if (!session) return Fail(session.error());
  if (const auto added = session->Append(*prompt); !added) return Fail(added.error());
  if (const auto ready = session->Prefill(); !ready) return Fail(ready.error());

  std::vector<std::future<isofuse::Result<double>>> scores;
  for (int i = 3; i < argc; ++i) {
    auto fork = session->Fork();
    if (!fork) return Fail(fork.error());
    scores.push_back(std::async(std::launch::async, Score, *std::move(fork), *codec, argv[i]));
  }
  for (int i = 3; i < argc; ++i) {
    const isofuse::Result<double> logprob = scores[i - 3].get();
    if (!logprob) return Fail(logprob.error());
    std::cout << *logprob << '\t' << argv[i] << '\n';
  }
}
