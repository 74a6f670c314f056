#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {

void RunRerank(const Arguments& arguments) {
  const RetrievalArguments& given = arguments.retrieval;
  const std::vector<std::string> documents = ReadTexts(given.texts_file);
  const Model model = LoadModel(arguments);
  const Progress progress(documents.size());
  const Relevance relevance =
      Must(model.Rerank(*arguments.input.text, documents,
                        {.prompt = given.options.prompt,
                         .truncate = given.options.truncate,
                         .on_progress = [&](size_t done) { progress.Show(done); }}));
  Progress::Erase();
  if (arguments.json)
    return Print(Json::Object({{"scores", Json::Array(relevance.scores)}}).Line());
  for (const float score : relevance.scores) Print(absl::StrFormat("%.9g\n", score));
}

}  // namespace isofuse::tools::cli
