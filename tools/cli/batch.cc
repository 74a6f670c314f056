#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "tools/cli/batch_input.h"
#include "tools/cli/batch_output.h"
#include "tools/cli/commands.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/crew.h"
#include "tools/common/text.h"

namespace isofuse::tools::cli {
namespace {

Result<Completion> AnswerSample(const Sample& sample, const Model& model, std::stop_token stop) {
  const BatchLine& line = *sample.line;
  if (!line.error.empty()) return Error(ErrorCode::kInvalidInput, line.error);
  try {
    const ChatPrompt prompt =
        Encode(AsConversation(line.prompt, line.raw, line.system, model.codec(), line.format),
               model.codec(), line.format, {model.info().context, line.continues});
    GenerateOptions options = line.OptionsOf(sample.index, prompt);
    options.stop_token = std::move(stop);
    Session session = Must(model.StartSession({.cache_scope = "batch"}));
    Must(session.Append(prompt.tokens));
    return session.Generate(options).Collect();
  } catch (const Failure& failure) {
    return Error(failure.code(), failure.what());
  }
}

void AnswerAll(BatchInput& input, BatchOutput& output, const Model& model) {
  const absl::Cleanup erase = Progress::Erase;
  Crew crew;
  const std::stop_token stop = crew.token();
  // Each sample of a step has a thread, so that none waits for the input or another.
  crew.Run(model.info().step_sequences, [&] {
    while (const std::optional<Sample> sample = input.Next(stop)) {
      const Result<Completion> outcome = AnswerSample(*sample, model, stop);
      if (!stop.stop_requested()) output.Add(*sample, outcome, model);
    }
  });
}

}  // namespace

void RunBatch(const Arguments& arguments) {
  BatchInput input(arguments);
  BatchOutput output(arguments.results_file, input);
  const Model model = LoadModel(arguments);
  const Stopwatch stopwatch;
  AnswerAll(input, output, model);
  const BatchOutput::Counts& counts = output.counts();
  if (counts.resumed == 0 && counts.failed == counts.results) {
    throw Failure(InputName(arguments.batch_file) + " has no line that could be answered");
  }
  if (counts.resumed > 0) Note(absl::StrFormat("%d results were there already.", counts.resumed));
  if (counts.cut_off > 0) {
    Note(absl::StrFormat("The JSON of %d lines was cut off; their finish_reason is \"length\".",
                         counts.cut_off));
  }
  Note(absl::StrFormat("[%d lines, of which %d failed; %d tokens at %.1f tokens/s; %s]",
                       counts.results, counts.failed, counts.tokens,
                       static_cast<double>(counts.tokens) / stopwatch.seconds(),
                       Describe(model.info().device)));
}

}  // namespace isofuse::tools::cli
