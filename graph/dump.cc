#include "graph/dump.h"

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace isofuse {
namespace {

// Names come from model files, so they must not be able to end a line or a quoted string.
std::string OneLine(const std::string& name) { return absl::Utf8SafeCHexEscape(name); }

std::string RowsText(Rows rows) {
  switch (rows.kind) {
    case Rows::Kind::kTokens:
      return "tokens";
    case Rows::Kind::kOutputs:
      return "outputs";
    case Rows::Kind::kRecurrent:
      return "sequences";
    case Rows::Kind::kCache:
      return rows.fixed > 0 ? absl::StrCat("cache of ", rows.fixed) : "cache";
    case Rows::Kind::kFixed:
      break;
  }
  return absl::StrCat(rows.fixed);
}

std::string Label(const Value& value) { return OneLine(value.name) + " " + ToText(value.shape); }

std::string Label(const Weight& weight) {
  return absl::StrCat(OneLine(weight.name), " [", ToText(weight), "]");
}

// A mixture of experts has hundreds.
std::vector<std::string> Labels(const Graph& graph, std::span<const WeightId> weights) {
  const size_t shown = weights.size() > 12 ? 2 : weights.size();
  std::vector<std::string> labels;
  for (WeightId id : weights.first(shown)) labels.push_back(Label(graph[id]));
  if (shown < weights.size()) labels.push_back(absl::StrCat(weights.size() - shown, " more"));
  return labels;
}

std::string Quoted(const std::string& text) {
  return absl::StrCat(
      "\"",
      absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"&", "&amp;"}}),
      "\"");
}

}  // namespace

std::string ToText(const Shape& shape) {
  std::string text = absl::StrCat("[", RowsText(shape.rows), " x ", shape.columns);
  if (!shape.rows.is_cache()) return text + "]";
  const auto& [role, head_size, format, window, lasting] = shape.cache;
  absl::StrAppend(&text, role == CacheRole::kKeys ? ", keys" : ", values", " in heads of ",
                  head_size);
  if (format != Format::kF16) text.append(", ").append(Info(format).name);
  if (window > 0) absl::StrAppend(&text, ", the last ", window);
  return text + (lasting ? ", lasting]" : "]");
}

std::string ToText(const Weight& weight) {
  return absl::StrCat(weight.rows, " x ", weight.columns, " ",
                      std::string(Info(weight.format).name));
}

std::string ToText(const Graph& graph) {
  std::string text = graph.bidirectional ? "bidirectional\n" : "";
  for (const Op& op : graph.ops) {
    const Operands operands = OperandsOf(op);
    std::vector<std::string> results;
    std::vector<std::string> arguments;
    for (ValueId id : operands.outputs) results.push_back(Label(graph[id]));
    for (ValueId id : operands.inputs) arguments.push_back(OneLine(graph[id].name));
    for (const std::string& weight : Labels(graph, operands.weights)) arguments.push_back(weight);
    for (const std::string& setting : SettingsOf(op)) arguments.push_back(setting);
    if (const EntryId entry = graph[Graph::Domain(op)].entry; entry > 0) {
      absl::StrAppend(&text, graph.entries[entry], ": ");
    }
    absl::StrAppend(&text, absl::StrJoin(results, ", "), results.empty() ? "" : " = ", NameOf(op),
                    "(", absl::StrJoin(arguments, ", "), ")\n");
  }
  return text;
}

std::string ToDot(const Graph& graph, const std::string& title) {
  std::string dot = absl::StrCat("digraph ", Quoted(title), " {\n  label=", Quoted(title),
                                 ";\n  labelloc=t;\n  node [shape=box];\n");
  std::vector<std::string> writers(graph.values.size(), "inputs");
  for (size_t i = 0; i < graph.ops.size(); ++i) {
    const std::string node = absl::StrCat("op", i);
    const Operands operands = OperandsOf(graph.ops[i]);
    std::string label = NameOf(graph.ops[i]);
    for (const std::string& weight : Labels(graph, operands.weights)) label += "\n" + weight;
    absl::StrAppend(&dot, "  ", node, " [label=", Quoted(label), "];\n");
    for (ValueId id : operands.inputs) {
      absl::StrAppend(&dot, "  ", writers[static_cast<size_t>(id)], " -> ", node,
                      " [label=", Quoted(Label(graph[id])), "];\n");
    }
    for (ValueId id : operands.outputs) writers[static_cast<size_t>(id)] = node;
  }
  return dot + "}\n";
}

}  // namespace isofuse
