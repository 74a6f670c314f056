#include <algorithm>
#include <array>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "absl/numeric/int128.h"
#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/printing.h"

namespace isofuse::jinja {
namespace {

// Jinja's sandbox has the same limit.
constexpr size_t kMaxRange = 100'000;
constexpr size_t kMaxTimeFormatBytes = 256;

Result Range(const Call& call) {
  const bool has_start = call[1].defined();
  if (!call[has_start ? 1 : 0].present()) return Error("needs an end");
  ASSIGN_OR_RETURN(const int64_t first, call.IntegerAt(0, 0));
  ASSIGN_OR_RETURN(const int64_t stop, call.IntegerAt(1, first));
  ASSIGN_OR_RETURN(const int64_t step, call.IntegerAt(2, 1));
  if (step == 0) return Error("the step cannot be zero");
  List range{.kind = List::Kind::kView};
  for (absl::int128 i = has_start ? first : 0; step > 0 ? i < stop : i > stop; i += step) {
    if (range.items.size() == kMaxRange) return Error("more than %d numbers", kMaxRange);
    range.items.emplace_back(static_cast<int64_t>(i));
  }
  return Value(std::move(range));
}

absl::StatusOr<Dict> Gather(const Arguments& arguments) {
  Dict gathered;
  if (!arguments.positional.empty()) {
    const Dict* base = arguments.positional.front().dict();
    if (!base || arguments.positional.size() > 1) return Error("takes a dict and named values");
    gathered = *base;
  }
  for (const auto& [key, value] : arguments.named.entries()) {
    RETURN_IF_ERROR(gathered.Set(key, value));
  }
  return gathered;
}

Result MakeDict(const Call& call) {
  ASSIGN_OR_RETURN(Dict dict, Gather(call.arguments));
  return Value(std::move(dict));
}

Result MakeNamespace(const Call& call) {
  ASSIGN_OR_RETURN(Dict attributes, Gather(call.arguments));
  auto& namespaces = call.runtime.namespaces;
  return Value(namespaces.emplace_back(std::make_unique<Dict>(std::move(attributes))).get());
}

Result RaiseException(const Call& call) {
  ASSIGN_OR_RETURN(const Text message, ToText(call[0]));
  return Error("%s", message.bytes());
}

// Python's strftime names days and months in English, whatever the host's locale is.
Result StrftimeNow(const Call& call) {
  ASSIGN_OR_RETURN(const Text format, call.TextAt(0));
  if (format.size() > kMaxTimeFormatBytes) return Error("the format is too long");
  const std::time_t seconds = std::chrono::system_clock::to_time_t(call.runtime.now);
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::ostringstream text;
  text.exceptions(std::ios::badbit);
  text.imbue(std::locale::classic());
  text << std::put_time(&fields, format.bytes().c_str());
  return Value(Text(text.view(), /*from_caller=*/!format.caller_ranges().empty()));
}

constexpr auto kFunctions = std::to_array<Builtin>({
    {"dict", "*", MakeDict},
    {"namespace", "*", MakeNamespace},
    {"raise_exception", "message", RaiseException},
    {"range", "start stop step", Range},
    {"strftime_now", "format", StrftimeNow},
});

}  // namespace

std::span<const Builtin> Functions() { return kFunctions; }

}  // namespace isofuse::jinja
