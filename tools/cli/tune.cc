#include <algorithm>

#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {

void RunTune(const Arguments& arguments) {
  const Model model = LoadModel(arguments);
  const Device& device = model.info().device;
  Note("tuning on " + Describe(device));
  const std::vector<TuningTrial> trials = Must(model.Tune());
  if (arguments.json) {
    const auto describe = [](const TuningTrial& trial) {
      return Json::Object({{"settings", trial.settings},
                           {"prefill_tokens_per_s", trial.prefill_tokens_per_s},
                           {"decode_tokens_per_s", trial.decode_tokens_per_s}});
    };
    const TuningTrial& kept = *std::ranges::find(trials, true, &TuningTrial::kept);
    return Print(Json::Object({{"backend", device.backend},
                               {"device", device.name},
                               {"kept", describe(kept)},
                               {"trials", Json::Array(trials, describe)}})
                     .Line());
  }
  std::vector<std::vector<std::string>> rows = {{"settings", "prefill/s", "decode/s", ""}};
  for (const TuningTrial& trial : trials) {
    rows.push_back({trial.settings.empty() ? "the defaults" : trial.settings,
                    absl::StrFormat("%.1f", trial.prefill_tokens_per_s),
                    absl::StrFormat("%.1f", trial.decode_tokens_per_s), trial.kept ? "kept" : ""});
  }
  Print(Table(rows, "lrrl"));
}

}  // namespace isofuse::tools::cli
