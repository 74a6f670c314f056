// Inputs leave out what no parser looks at, such as weights, so that mutations are not wasted.
#include "tests/fuzz/targets.h"

#include <xxhash.h>

#include <array>
#include <cstring>
#include <fstream>
#include <functional>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "engine/text/replies/reply_parser.h"
#include "graph/fusion/fusion.h"
#include "graph/plan/plan.h"
#include "isofuse/isofuse.h"
#include "models/model_files.h"
#include "models/text/chat_template.h"
#include "models/text/load_tokenizer.h"
#include "tests/engine/schema/walking.h"
#include "tests/models/fixtures.h"
#include "tests/models/gguf_bytes.h"
#include "tests/support/paths.h"
#include "tools/common/failure.h"
#include "tools/server/completion_request.h"
#include "tools/server/form.h"

namespace isofuse::testing {
namespace {

namespace fs = std::filesystem;
using Seeds = std::vector<std::string>;

// Two files in one input.
std::string Joined(const std::string& first, const std::string& second) {
  return first + '\0' + second;
}

std::pair<std::string_view, std::string_view> Parted(std::string_view input) {
  const size_t cut = input.find('\0');
  return {input.substr(0, cut), cut == input.npos ? "" : input.substr(cut + 1)};
}

absl::Status UseText(const ModelFiles& files) {
  ASSIGN_OR_RETURN(const std::optional<Tokenizer> tokenizer, files.LoadTokenizer());
  RETURN_IF_ERROR(files.ReadEndTokens(tokenizer ? &*tokenizer : nullptr).status());
  RETURN_IF_ERROR(files.ReadChatTemplate().status());
  if (!tokenizer) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      const std::vector<TokenId> tokens,
      tokenizer->Encode("<s>It's  the\n\tSoftware, 2026<|im_end|> e\u0301 \u4e2d\U0001f600"));
  tokenizer->Decode(tokens);
  return absl::OkStatus();
}

absl::Status UseWeights(const ModelFiles& files) {
  RETURN_IF_ERROR(files.ReadSamplingDefaults().status());
  ASSIGN_OR_RETURN(Graph graph, files.BuildGraph(24));
  // What a family emits must always fuse and plan.
  FusedGraph fused = Fuse(std::move(graph), [](auto&&...) { return absl::OkStatus(); }).value();
  return MakePlan(std::move(fused.graph), {.tokens = 4, .outputs = 1, .pages = 1}).status();
}

Seeds GgufSeeds() {
  Seeds seeds;
  for (const char* name : {"llama-q4_k_m", "phi3-q5_1", "gemma2-q8_0", "gemma3-iq4_nl",
                           "qwen3-moe-q4_1", "gpt2-q8_0", "../retrieval/xlmr-reranker"}) {
    const fs::path path = FixtureModel(name) += ".gguf";
    const size_t weights = ModelFiles::Open(path)->Describe()->weight_bytes;
    seeds.push_back(ReadBytes(path).substr(0, (file_size(path) - weights) & ~size_t{1}));
  }
  for (const char* name : {"llama3", "phi3"}) {
    const std::string vocabulary = ReadBytes(Fixtures() / "tokenizers" / name / "vocab.gguf");
    seeds.push_back(vocabulary + std::string(1 - vocabulary.size() % 2, '\0'));
  }
  return seeds;
}

// An input of odd length has no weights after it.
absl::Status ReadGguf(std::string_view input) {
  static const Scratch scratch;
  const bool has_weights = input.size() % 2 == 0;
  const std::string positive_numbers(has_weights ? 300'000 : 0, 0x3c);
  const fs::path path = scratch.Write("model.gguf", std::string(input) + positive_numbers);
  ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(path));
  const absl::Status weights = UseWeights(files);
  RETURN_IF_ERROR(UseText(files));
  return has_weights ? weights : absl::OkStatus();
}

std::string HeaderOf(const fs::path& safetensors) {
  const std::string bytes = ReadBytes(safetensors);
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof(length));
  return bytes.substr(sizeof(length), length);
}

Seeds FolderSeeds() {
  Seeds seeds;
  for (const char* name : {"llama", "qwen3", "phi3", "gemma2", "gemma3", "qwen3-moe", "gpt2"}) {
    seeds.push_back(Joined(ReadBytes(FixtureModel(name) / "config.json"),
                           HeaderOf(FixtureModel(name) / "model.safetensors")));
  }
  return seeds;
}

// config.json and a safetensors header. One that is not an object has to bring its own length.
absl::Status ReadFolder(std::string_view input) {
  static const Scratch scratch;
  const auto [config, header] = Parted(input);
  scratch.Write("config.json", config);
  const std::string start = header.starts_with('{') ? gguf::Text(header) : std::string(header);
  resize_file(scratch.Write("model.safetensors", start), start.size() + (1 << 20));
  ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(scratch.path()));
  RETURN_IF_ERROR(UseText(files));
  return UseWeights(files);
}

Seeds AdapterSeeds() {
  return {Joined(ReadBytes(FixtureModel("adapters/qwen2/adapter_config.json")),
                 HeaderOf(FixtureModel("adapters/qwen2/adapter_model.safetensors")))};
}

// adapter_config.json and a safetensors header.
absl::Status ReadPeftAdapter(std::string_view input) {
  static const Scratch scratch;
  const auto [config, header] = Parted(input);
  scratch.Write("adapter_config.json", config);
  resize_file(scratch.Write("adapter_model.safetensors", gguf::Text(header)), 1 << 20);
  ASSIGN_OR_RETURN(const ModelFiles files,
                   ModelFiles::Open(FixtureModel("qwen2-q8_0.gguf"))->WithAdapter(scratch.path()));
  return UseWeights(files);
}

Seeds TokenizerSeeds() {
  Seeds seeds;
  for (const char* name : {"gemma", "llama2", "llama3", "mistral", "phi3", "qwen2", "smollm",
                           "../retrieval/bert", "../retrieval/xlmr-reranker"}) {
    const fs::path folder = Fixtures() / "tokenizers" / name;
    seeds.push_back(
        Joined(ReadBytes(folder / "tokenizer_config.json"), ReadBytes(folder / "tokenizer.json")));
  }
  return seeds;
}

absl::Status ReadTokenizer(std::string_view input) {
  static const Scratch scratch;
  const auto [config, tokenizer] = Parted(input);
  scratch.Write("tokenizer_config.json", config);
  scratch.Write("tokenizer.json", tokenizer);
  ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(scratch.path()));
  return UseText(files);
}

absl::Status ReadTemplate(std::string_view input) {
  ASSIGN_OR_RETURN(const ChatTemplate parsed, ChatTemplate::Parse(input));
  const std::vector<ChatMessage> messages = {
      {"system", "Be brief."},
      {"user", " \u00e9 <|im_end|>\n"},
      {"assistant", "",
       R"({"tool_calls": [{"function": {"name": "f", "arguments": {"x": 1.5}}}]})"}};
  const char* tools = parsed.Mentions("tools") ? R"([{"name": "f"}])" : "";
  return parsed.Render(messages, {.bos_token = "<s>", .eos_token = "</s>", .tools_json = tools})
      .status();
}

Seeds TemplateSeeds() {
  Seeds seeds = {ReadBytes(FixtureModel("llama/chat_template.jinja"))};
  std::ifstream examples(Fixtures() / "templates" / "language.txt");
  for (std::string line; std::getline(examples, line);) {
    if (line.find('{') != line.npos && ReadTemplate(line).ok()) seeds.push_back(line);
  }
  return seeds;
}

Seeds ReplySeeds() {
  const std::array<std::string, 4> arguments = {
      R"({"a": [1, "\"}"]})", "<parameter=a>\n[1, True]\n</parameter>\n", R"((a=['\'', None]))",
      R"({a:[<|"|>x<|"|>,{b:2.5}]})"};
  Seeds seeds;
  for (const CallStyle& style : CallStyles()) {
    for (const ReasoningStyle& reasoning : ReasoningStyles()) {
      std::string text = {static_cast<char>(&style - CallStyles().data()),
                          static_cast<char>(&reasoning - ReasoningStyles().data())};
      text.append(*reasoning.opens.begin()).append(" Hm. ").append(reasoning.close);
      text += style.before;
      for (const auto [literal, field] : PiecesOf(*style.forms.begin())) {
        text += literal;
        if (field != 0) text += field == 'A' ? arguments[static_cast<int>(style.arguments)] : "f";
      }
      seeds.push_back(text.append(style.after));
    }
  }
  return seeds;
}

// Two bytes choose the styles. The parts must not depend on how the rest is cut.
absl::Status ReadReply(std::string_view input) {
  if (input.size() < 2) return absl::InvalidArgumentError("no styles");
  const ReplyFormat format = {
      .reasoning = &ReasoningStyles()[static_cast<uint8_t>(input[1]) % ReasoningStyles().size()],
      .calls = &CallStyles()[static_cast<uint8_t>(input[0]) % CallStyles().size()]};
  const auto parse = [&](size_t piece) {
    Completion parts;
    ReplyParser parser(format);
    for (size_t at = 2; at < input.size(); at += piece) parser.Push(input.substr(at, piece), parts);
    parser.Finish(/*cut_off=*/false, parts);
    return std::tuple(parts.tool_calls, parts.content, parts.reasoning);
  };
  const auto whole = parse(input.size());
  if (parse(1) != whole) throw std::logic_error("the parts depend on the pieces");
  return get<0>(whole).empty() ? absl::InvalidArgumentError("no calls") : absl::OkStatus();
}

const Model& SnapshotModel() {
  static const Model model =
      *Model::Load(FixtureModel("llama"), {.backend = "cpu", .threads = 1, .context = 96});
  return model;
}

// The fixture is of another build; only the new one has pages that are used.
Seeds SnapshotSeeds() {
  const Scratch scratch;
  const fs::path path = scratch.path() / "new.session";
  Session session = *SnapshotModel().StartSession();
  if (!session.Append(std::vector<TokenId>(40, 7)) || !session.Prefill() || !session.Save(path)) {
    throw std::runtime_error("cannot save a snapshot");
  }
  return {ReadBytes(path), ReadBytes(Fixtures() / "snapshots" / "version-1.session"),
          ReadBytes(Fixtures() / "snapshots" / "version-2.session")};
}

// Mends the size and checksum (engine/snapshot/snapshot.h), or nothing would get past them.
absl::Status ReadSnapshot(std::string_view input) {
  static const Scratch scratch;
  std::string bytes(input);
  if (bytes.size() > 32) {
    bytes.replace(
        16, 16,
        gguf::Raw(uint64_t{bytes.size()}) + gguf::Raw(XXH3_64bits(&bytes[32], bytes.size() - 32)));
  }
  const fs::path path = scratch.Write("a.session", bytes);
  const Result<Chat> chat = SnapshotModel().RestoreChat(path);
  const Result<Session> session = SnapshotModel().RestoreSession(path);
  return chat || session ? absl::OkStatus() : absl::InvalidArgumentError(session.error().message());
}

// Whatever is accepted has no dead end: the walk throws at one.
absl::Status WalkThrough(const absl::StatusOr<schema::Language>& language) {
  static const Tokenizer tokenizer = LoadTokenizer(Fixtures() / "tokenizers" / "gemma").value();
  static const schema::SortedVocabulary vocabulary(tokenizer, tokenizer.size(), {*tokenizer.eos()});
  if (language.ok())
    schema::Walker(vocabulary)
        .Walk(*language, 20, [](schema::Constraint& constraint) -> decltype(auto) {
          return constraint.Allowed();
        });
  return language.status();
}

absl::Status ReadSchema(std::string_view input) { return WalkThrough(schema::Compile(input)); }
absl::Status ReadRegex(std::string_view input) { return WalkThrough(schema::CompileRegex(input)); }

Seeds SchemaSeeds() {
  Seeds seeds;
  for (const auto& known :
       nlohmann::ordered_json::parse(ReadBytes(Fixtures() / "schemas" / "keywords.json"))) {
    // A format is a fixed pattern, and slow to compile a thousand times.
    const std::string text = known["schema"].dump();
    if (text.find("format") == std::string::npos) seeds.push_back(text);
  }
  return seeds;
}

Seeds RegexSeeds() {
  return {R"((?=.*a)(?!b$)[^0-9\u00e9-\x{ff}]{2,5}?\.(?<n>x|\s*)+)",
          R"(^\p{Zs}[\w-]*\ud83d\ude00$)"};
}

template <void (*Read)(std::string_view)>
absl::Status StatusOf(std::string_view input) {
  try {
    Read(input);
    return absl::OkStatus();
  } catch (const tools::Failure& failure) {
    return absl::InvalidArgumentError(failure.what());
  }
}

Seeds RequestSeeds() {
  return {
      R"({"prompt": [[1, 2], "a"], "n": 2, "echo": true, "logprobs": 1, "logit_bias": {"3": 1}})",
      R"({"messages": [{"role": "developer", "content": [{"type": "text", "text": "a"}]},
              {"role": "assistant", "content": null, "reasoning": "b"}], "seed": -1, "stop": ["c"],
              "tool_choice": {"function": {"name": "f"}}, "chat_template_kwargs": {"d": 1},
              "response_format": {"type": "json_schema", "json_schema": {"schema": {}}}})"};
}

void ReadRequest(std::string_view input) {
  if (input.starts_with(R"({"p)")) {
    tools::server::ReadTextRequest(input, SnapshotModel());
  } else {
    tools::server::ReadChatRequest(input, SnapshotModel(), "");
  }
}

Seeds FormSeeds() {
  return {
      "--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nm\r\n--b\r\n"
      "Content-Disposition: form-data; name=file; filename=\"a\"\r\n\r\n\r\n--\r\n--b--\r\n"};
}

void ReadForm(std::string_view input) {
  tools::server::ParseForm("multipart/form-data; boundary=b", input);
}

constexpr std::array kTargets = {
    FuzzTarget{"gguf", GgufSeeds, ReadGguf},
    FuzzTarget{"safetensors", FolderSeeds, ReadFolder},
    FuzzTarget{"adapter", AdapterSeeds, ReadPeftAdapter},
    FuzzTarget{"tokenizer", TokenizerSeeds, ReadTokenizer},
    FuzzTarget{"reply", ReplySeeds, ReadReply},
    FuzzTarget{"template", TemplateSeeds, ReadTemplate},
    FuzzTarget{"schema", SchemaSeeds, ReadSchema},
    FuzzTarget{"regex", RegexSeeds, ReadRegex},
    FuzzTarget{"snapshot", SnapshotSeeds, ReadSnapshot},
    FuzzTarget{"request", RequestSeeds, StatusOf<ReadRequest>},
    FuzzTarget{"form", FormSeeds, StatusOf<ReadForm>},
};

}  // namespace

std::span<const FuzzTarget> FuzzTargets() { return kTargets; }

}  // namespace isofuse::testing
