#include "tests/backends/op_check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <map>
#include <numeric>
#include <set>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graph/dump.h"
#include "tests/backends/dealer.h"
#include "tests/backends/rig.h"
#include "tests/reference/interpreter.h"
#include "tests/reference/portable.h"

namespace isofuse::testing {
namespace {

const std::vector<Schedule>& Schedules() {
  static const std::vector<Schedule> schedules = {
      {"mixed", {1, 2, 7, 9, 17, 32, 33, 130}, true},
      {"whole", {300}, false},
      {"decoding", {1, 1, 1, 58, 2}, false, 0},
      {"batched", {3, 3, 8, 64, 16}, true, 0},
  };
  return schedules;
}

struct ResultRow {
  std::vector<float> values;
  std::string origin;
};

// By output of the graph, then by token.
using Results = std::map<std::pair<ValueId, Place>, ResultRow>;

int Vocabulary(const Graph& graph) {
  for (const Op& op : graph.ops) {
    if (const auto* embed = std::get_if<ops::Embed>(&op)) return graph[embed->table].rows;
  }
  return 1;
}

Sequences MakeSequences(const Graph& graph, const OpCheck& check) {
  std::mt19937 random(2);
  std::normal_distribution<float> normal;
  const auto add_rows = [&](reference::Sequence& sequence, int input, int first, int end) {
    for (int position = first; position < end; ++position) {
      reference::Row& row = sequence.inputs[graph.inputs[input]].emplace_back();
      for (int column = 0; column < graph.columns(graph.inputs[input]); ++column) {
        row.push_back(check.fill({input, position, column, normal(random)}));
      }
    }
  };
  const auto fixed_rows = [&](int input) { return graph.rows(graph.inputs[input]).fixed; };
  Sequences sequences(std::max<size_t>(check.lengths.size(), 1));
  for (reference::Sequence& sequence : sequences) {
    for (int input = 0; input < std::ssize(graph.inputs); ++input)
      add_rows(sequence, input, 0, fixed_rows(input));
  }
  for (auto sequence = sequences.begin(); const int length : check.lengths) {
    for (int position = 0; position < length; ++position) {
      sequence->tokens.push_back(static_cast<TokenId>(random() % Vocabulary(graph)));
      if (position % 3 == 2 || position == length - 1) sequence->wanted.push_back(position);
      for (int input = 0; input < std::ssize(graph.inputs); ++input) {
        if (fixed_rows(input) == 0) add_rows(*sequence, input, position, position + 1);
      }
    }
    ++sequence;
  }
  return sequences;
}

std::vector<Place> PlacesOf(const Value& value, const Deal& deal) {
  if (value.entry != deal.step.entry) return {};
  const Rows rows = value.shape.rows;
  if (rows.fixed == 0) return rows == Rows::kTokens ? deal.rows : deal.outputs;
  std::vector<Place> places;
  places.reserve(rows.fixed);
  for (int row = 0; row < rows.fixed; ++row) places.push_back({deal.encoded, row});
  return places;
}

absl::Status WriteInputs(const Rig& rig, const Sequences& sequences, const Deal& deal) {
  for (const ValueId input : rig.plan().graph.inputs) {
    std::vector<float> rows;
    for (const Place& place : PlacesOf(rig.plan().graph[input], deal)) {
      const reference::Row& row = sequences[place.sequence].inputs.at(input)[place.position];
      rows.insert(rows.end(), row.begin(), row.end());
    }
    if (!rows.empty()) RETURN_IF_ERROR(rig.Write(input, rows));
  }
  return absl::OkStatus();
}

absl::Status ReadOutputs(const Rig& rig, const Schedule& schedule, const Deal& deal,
                         Results& results) {
  const Graph& graph = rig.plan().graph;
  for (const ValueId output : graph.outputs) {
    const std::vector<Place> places = PlacesOf(graph[output], deal);
    ASSIGN_OR_RETURN(const std::vector<float> values, rig.Read(output, places.size()));
    for (size_t row = 0; row < places.size(); ++row) {
      const float* first = &values[row * graph.columns(output)];
      results[{output, places[row]}] = {
          {first, first + graph.columns(output)},
          absl::StrFormat("row %d of %d in a '%s' step of %d tokens", row, places.size(),
                          schedule.name, deal.rows.size())};
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Results> RunSchedule(Backend& backend, const Graph& graph,
                                    const Sequences& sequences, const Schedule& schedule) {
  ASSIGN_OR_RETURN(const Rig rig, Rig::Create(backend, graph, LimitsFor(graph, sequences, schedule),
                                              {schedule.guard_bytes}));
  Dealer dealer(rig.plan(), sequences, schedule);
  Results results;
  std::set<size_t> guarded_sizes;
  while (const std::optional<Deal> deal = dealer.Next()) {
    const bool guard = schedule.guard_bytes > 0 && guarded_sizes.insert(deal->rows.size()).second;
    if (guard) RETURN_IF_ERROR(rig.PoisonArena());
    RETURN_IF_ERROR(WriteInputs(rig, sequences, *deal));
    RETURN_IF_ERROR(rig.Run(deal->step).status());
    if (guard) RETURN_IF_ERROR(rig.CheckGuards(deal->step));
    RETURN_IF_ERROR(ReadOutputs(rig, schedule, *deal, results));
  }
  return results;
}

std::string Describe(const Graph& graph, const Results::value_type& result) {
  const auto& [value, place] = result.first;
  return absl::StrFormat("%s at position %d of sequence %d (%s)", graph[value].name, place.position,
                         place.sequence, result.second.origin);
}

// Empty if `got` is within the tolerance.
std::string Inaccuracy(std::span<const float> got, const reference::Row& expected,
                       double tolerance) {
  std::vector<double> errors;
  double norm = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double error = got[i] == expected[i] ? 0 : std::abs(got[i] - expected[i]);
    errors.push_back(std::isnan(error) ? HUGE_VAL : error);
    if (std::isfinite(expected[i])) norm += expected[i] * expected[i];
  }
  norm = std::sqrt(norm);
  const double error =
      std::sqrt(std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0));
  if (error <= tolerance * norm) return "";
  const auto wrong = [&](double e) { return e > tolerance * norm / std::sqrt(got.size()); };
  const size_t worst = std::ranges::max_element(errors) - errors.begin();
  return absl::StrFormat(
      "has relative error %.3g, over %g; %d of %d columns are off, from column %d; the worst is "
      "column %d: got %.9g, expected %.9g",
      error / norm, tolerance, std::ranges::count_if(errors, wrong), got.size(),
      std::ranges::find_if(errors, wrong) - errors.begin(), worst, got[worst], expected[worst]);
}

// Empty if the bits are the same.
std::string Difference(std::span<const float> got, const ResultRow& expected) {
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::bit_cast<uint32_t>(got[i]) == std::bit_cast<uint32_t>(expected.values[i])) continue;
    return absl::StrFormat("has other bits than as %s, first in column %d: %.9g against %.9g",
                           expected.origin, i, got[i], expected.values[i]);
  }
  return "";
}

// Reports the first row for which `fault` says something, and how many there are.
template <typename Fault>
absl::Status CheckRows(const Graph& graph, const Results& results, Fault fault) {
  if (results.empty()) return absl::InternalError("the graph has no outputs to check");
  std::string first;
  int count = 0;
  for (const auto& result : results) {
    const std::string found = fault(result.first, result.second.values);
    if (!found.empty() && count++ == 0) first = absl::StrCat(Describe(graph, result), " ", found);
  }
  if (count == 0) return absl::OkStatus();
  return absl::InternalError(
      absl::StrCat(first, "; ", count, " of ", results.size(), " rows fail"));
}

absl::Status CheckBits(const Graph& graph, const Results& results, const Results& expected) {
  return CheckRows(graph, results, [&](const auto& key, std::span<const float> got) {
    return Difference(got, expected.at(key));
  });
}

using Expected = std::map<std::pair<ValueId, Place>, reference::Row>;

Expected Interpret(const Graph& graph, const Sequences& sequences,
                   decltype(reference::Interpret)* interpret = reference::Interpret) {
  Expected expected;
  for (int index = 0; index < std::ssize(sequences); ++index) {
    std::map<ValueId, reference::Table> values = interpret(graph, sequences[index]);
    for (const ValueId output : graph.outputs) {
      const bool all = graph.rows(output) != Rows::kOutputs;
      for (int row = 0; row < std::ssize(values[output]); ++row) {
        const int position = all ? row : sequences[index].wanted[row];
        expected[{output, {index, position}}] = std::move(values[output][row]);
      }
    }
  }
  return expected;
}

Results FromOracle(const Graph& graph, const Sequences& sequences) {
  Results results;
  for (const auto& [key, row] : Interpret(graph, sequences, reference::InterpretPortably))
    results[key] = {{row.begin(), row.end()}, "the portable arithmetic has it"};
  return results;
}

// The CPU has tests of its own for that, which try each instruction set.
bool IsHeldToOracle(const DeviceDescription& device) {
  return device.backend == "cpu" ? std::getenv("ISOFUSE_EXACT") != nullptr : device.portable();
}

absl::Status CheckSchedules(Backend& backend, const Graph& graph, const Sequences& sequences,
                            std::span<const Schedule> schedules, const Expected& expected,
                            double tolerance) {
  Results first = IsHeldToOracle(backend.device()) ? FromOracle(graph, sequences) : Results();
  for (const Schedule& schedule : schedules) {
    ASSIGN_OR_RETURN(Results results, RunSchedule(backend, graph, sequences, schedule));
    RETURN_IF_ERROR(CheckRows(graph, results, [&](const auto& key, std::span<const float> got) {
      return Inaccuracy(got, expected.at(key), tolerance);
    }));
    if (first.empty()) {
      first = std::move(results);
    } else {
      RETURN_IF_ERROR(CheckBits(graph, results, first));
    }
  }
  return absl::OkStatus();
}

// For each of `rounds`, calls prepare(round) and compares one schedule with the exact oracle.
absl::Status CheckOracle(Backend& backend, const Graph& graph, const Sequences& sequences,
                         int rounds, const std::function<std::string(int)>& prepare) {
  const Results expected = FromOracle(graph, sequences);
  for (int round = 0; round < rounds; ++round) {
    const std::string name = prepare(round);
    ASSIGN_OR_RETURN(const Results results,
                     RunSchedule(backend, graph, sequences, Schedules().front()));
    if (const absl::Status status = CheckBits(graph, results, expected); !status.ok())
      return absl::InternalError(absl::StrCat(name, ": ", status.message()));
  }
  return absl::OkStatus();
}

// Adds the ops, with their shapes and formats, to a failure.
absl::Status In(const Graph& graph, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(status.message(), "\n", ToText(graph))};
}

// Products take most of an imitated GPU's time, and meet every path in a few of its small tiles.
// Long sequences are left to the graphs that only attend.
OpCheck FittedTo(const Backend& backend, const Graph& graph, OpCheck check) {
  const auto multiplies = [](const Op& op) { return std::holds_alternative<ops::Product>(op); };
  if (!backend.device().software || std::ranges::none_of(graph.ops, multiplies)) return check;
  for (int most = 35; int& length : check.lengths)
    length = std::min(length, std::exchange(most, 3));
  return check;
}

// Each run on an imitated GPU is held to the oracle, so a graph can do with two schedules there:
// the first, and one that differs from graph to graph and with the size of subgroups.
std::vector<Schedule> SchedulesFor(const Backend& backend, const Graph& graph,
                                   const OpCheck& check) {
  const std::vector<Schedule>& all = Schedules();
  // Without tokens, schedules differ only in whether buffers are reused.
  if (check.lengths.empty()) return {all[1], all[2]};
  const DeviceDescription& device = backend.device();
  if (!device.software || !IsHeldToOracle(device)) return all;
  return {all[0],
          all[1 + std::hash<std::string>()(ToText(graph) + device.details) % (all.size() - 1)]};
}

}  // namespace

absl::Status Check(Backend& backend, TestGraph graph, const OpCheck& check) {
  ASSIGN_OR_RETURN(const Graph plain, std::move(graph).Finish());
  const Sequences sequences = MakeSequences(plain, FittedTo(backend, plain, check));
  const Expected expected = Interpret(plain, sequences);
  const auto run = [&](const Graph& variant, std::span<const Schedule> schedules) {
    return In(variant,
              CheckSchedules(backend, variant, sequences, schedules, expected, check.tolerance));
  };
  const std::vector<Schedule> schedules = SchedulesFor(backend, plain, check);
  if (check.rules.empty()) return run(plain, schedules);

  // The plain ops have tests of their own, and attention spelt out is slow.
  RETURN_IF_ERROR(run(plain, std::span(schedules).first(1)));
  ASSIGN_OR_RETURN(const Graph fused, FuseFor(backend, plain, check.rules));
  return run(fused, schedules);
}

absl::Status CheckPortable(Backend& backend, TestGraph graph, const OpCheck& check, int rounds,
                           const std::function<std::string(int)>& prepare) {
  ASSIGN_OR_RETURN(const Graph plain, std::move(graph).Finish());
  const Sequences sequences = MakeSequences(plain, check);
  RETURN_IF_ERROR(In(plain, CheckOracle(backend, plain, sequences, rounds, prepare)));
  if (check.rules.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Graph fused, FuseFor(backend, plain, check.rules));
  return In(fused, CheckOracle(backend, fused, sequences, rounds, prepare));
}

absl::Status CheckSameBits(Backend& first, Backend& second, TestGraph graph, const OpCheck& check) {
  ASSIGN_OR_RETURN(const Graph plain, std::move(graph).Finish());
  ASSIGN_OR_RETURN(const Graph fused, FuseFor(first, plain, check.rules));
  const Sequences sequences = MakeSequences(plain, FittedTo(first, plain, check));
  const Schedule& schedule = Schedules().front();
  ASSIGN_OR_RETURN(const Results expected, RunSchedule(first, fused, sequences, schedule));
  ASSIGN_OR_RETURN(const Results results, RunSchedule(second, fused, sequences, schedule));
  return In(fused, CheckBits(fused, results, expected));
}

}  // namespace isofuse::testing
