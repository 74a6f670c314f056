#include "tools/cli/arguments.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "tools/cli/commands.h"
#include "tools/cli/files.h"
#include "tools/cli/input.h"
#include "tools/cli/mistakes.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"

namespace isofuse::tools::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  run-model hf:HuggingFaceTB/SmolLM2-135M-Instruct       chat in the terminal
  run-model model.gguf -p "Why is the sky blue?" -n 200 --temperature 0.7 --seed 1
  run-model model.gguf --raw -f story.txt --stop "The End" --json
  run-model model.gguf -f invoice.txt --json-schema invoice.schema.json
  run-model model.gguf --batch-file prompts.jsonl > results.jsonl
  run-model serve model.gguf
  run-model score model.gguf -f essay.txt
  run-model bench model.gguf -p 512 -n 128 --profile
  run-model transcribe hf:openai/whisper-small talk.mp3

'run-model COMMAND --help' lists a command's options.)";

// CLI11's own help lists every exclusion beside each option, which hides the descriptions.
class PlainHelp : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_positional() || option->get_items_expected_max() == 0) return "";
    const std::string type = option->get_type_name();
    const std::string preset = option->get_default_str();
    // Of "TEXT:{a,b}", the choices alone.
    return " " + type.substr(type.find(':') + 1) + (preset.empty() ? "" : "=" + preset);
  }
};

// CLI11's own ranges let NaN through and print their bounds with up to 300 digits.
CLI::Validator Within(double lowest, double highest, const std::string& expectation) {
  const auto check = [=](const std::string& text) -> std::string {
    double value = 0;
    if (absl::SimpleAtod(text, &value) && value >= lowest && value <= highest) return "";
    return "must be " + expectation + ", not '" + text + "'";
  };
  return {check, ""};
}

constexpr double kLargest = std::numeric_limits<float>::max();

CLI::Validator NotNegative() { return Within(0, kLargest, "0 or more"); }
CLI::Validator Share() { return Within(0, 1, "from 0 to 1"); }
CLI::Validator Finite() { return Within(-kLargest, kLargest, "a number"); }

CLI::Validator Count(int lowest, int highest = 1 << 24) {
  return Within(lowest, highest,
                "from " + std::to_string(lowest) + " to " + std::to_string(highest));
}

size_t ParseBytes(const std::string& text) {
  const size_t end = text.find_last_of("0123456789.") + 1;
  const std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(end)));
  double factor = unit.empty() || unit == "b" ? 1 : NAN;
  for (int power = 1; const std::string prefix : {"k", "m", "g", "t"}) {
    if (unit == prefix || unit == prefix + "b") factor = std::pow(1000, power);
    if (unit == prefix + "ib") factor = std::pow(1024, power);
    ++power;
  }
  double count = 0;
  if (absl::SimpleAtod(text.substr(0, end), &count) && count >= 0 && count * factor < 0x1p63)
    return static_cast<size_t>(std::ceil(count * factor));
  throw UsageError("--device-memory: expected bytes, such as 12GB or 900MiB, not '" + text + "'");
}

// Unlike CLI11's own support for optionals, this tells an empty value from none.
template <typename T>
CLI::Option* AddOptional(CLI::App& app, const std::string& name, std::optional<T>& target,
                         const std::string& help) {
  return app.add_option_function<T>(
      name, [&target](const T& value) { target = value; }, help);
}

CLI::Option* AddRepeatable(CLI::App& app, const std::string& name,
                           const std::function<void(const std::string&)>& take,
                           const std::string& help) {
  const auto take_all = [take](const std::vector<std::string>& values) {
    for (const std::string& value : values) take(value);
  };
  return app.add_option_function<std::vector<std::string>>(name, take_all, help + "; repeatable")
      ->allow_extra_args(false);
}

// Options that are added from now on appear under this heading in the help.
void StartGroup(CLI::App& app, const std::string& heading) {
  app.option_defaults()->group(heading);
}

// An empty name, as from a shell variable that is not set, would pass for no file.
CLI::Option* AddPath(CLI::App& app, const std::string& name, auto& path, const std::string& help) {
  const auto check = [](const std::string& text) {
    return text.empty() ? "needs a file's name" : "";
  };
  return app.add_option(name, path, help)->type_name("FILE")->check(check);
}

void AddJson(CLI::App& app, Arguments& arguments) {
  app.add_flag("--json", arguments.json, "Write the result as JSON");
}

void AddModel(CLI::App& app, Arguments& arguments) {
  LoadOptions& load = arguments.load;
  app.add_option("MODEL", arguments.model,
                 "A .gguf file, a Hugging Face folder, or hf:owner/repo[@revision][:Q4_K_M]");
  app.add_flag("--update", arguments.update, "Fetch the newest commit of a cached hf: model");
  AddPath(app, "--lora", load.lora, "A LoRA adapter: a PEFT folder or a GGUF file")
      ->type_name("PATH");
  AddPath(app, "--draft", load.draft,
          "What guesses tokens: a smaller model, an assistant, or the model's own heads (mtp; the "
          "default if it has any). Changes only the speed")
      ->type_name("MODEL|mtp|off");
  AddJson(app, arguments);
  app.add_flag("-v,--verbose", arguments.verbose, "Say what is decided at load");
  StartGroup(app, "Device");
  app.add_option("--backend", load.backend, "Default: auto, the best that has a device")
      ->check(CLI::IsMember({"auto", "cuda", "vulkan", "cpu"}));
  app.add_option("--device", load.device, "Which device, as 'run-model devices' numbers them")
      ->check(Count(0));
  app.add_flag("--portable", load.portable, "Give the same bits as the CPU, on any device");
  app.add_option("--device-settings", load.device_settings, "Override the Vulkan device table")
      ->type_name("NAME=VALUE,...");
  app.add_option_function<std::string>(
         "--device-memory",
         [&load](const std::string& text) { load.device_memory = ParseBytes(text); },
         "Use at most this much of the device, such as 12GB (default: what is free)")
      ->type_name("BYTES");
  app.add_option("--threads", load.threads, "CPU threads (default: one a core)")->check(Count(0));
  app.add_option("--context", load.context, "The most tokens in a sequence")->check(Count(0));
  app.add_option("--cache-tokens", load.cache_tokens, "The KV cache that all sequences share")
      ->check(Count(0));
  app.add_option("--kv-cache", load.kv_cache, "How the KV cache stores numbers (default: f16)")
      ->check(CLI::IsMember({"f16", "q8_0"}));
  app.add_flag("--long-rope", load.long_rope, "Use LongRoPE's frequencies for long sequences");
  app.add_option("--prefill-chunk", load.prefill_chunk, "The most tokens in one step")
      ->check(Count(0));
  app.add_flag_callback(
      "--no-fusion", [&load] { load.fusion = false; }, "Run the plain ops");
  const auto disable = [&load](const std::string& rule) { load.disabled_rules.push_back(rule); };
  AddRepeatable(app, "--disable-rule", disable, "Leave out a fusion rule")
      ->check(CLI::IsMember(FusionRules()));
}

// Returns the options, of which only the first two go together.
std::vector<CLI::Option*> AddInput(CLI::App& app, InputArguments& input) {
  StartGroup(app, "Input (default: standard input)");
  std::vector<CLI::Option*> sources = {
      AddOptional(app, "-p,--prompt", input.text, "This text, after any file's"),
      AddOptional(app, "-f,--file", input.file, "The text in a UTF-8 file, or - for standard input")
          ->type_name("FILE"),
      AddOptional(app, "--token-ids", input.token_ids, "These tokens")->type_name("1,2,3"),
      AddOptional(app, "--messages", input.messages_file, R"(A JSON array of {"role", "content"})")
          ->type_name("FILE")};
  for (size_t i = 2; i < sources.size(); ++i) {
    for (size_t j = 0; j < i; ++j) sources[i]->excludes(sources[j]);
  }
  return sources;
}

CLI::Option* AddTemplateFile(CLI::App& app, TemplateArguments& chat) {
  return app.add_option("--chat-template", chat.template_file, "Replace the model's template")
      ->type_name("FILE");
}

std::vector<CLI::Option*> AddTemplate(CLI::App& app, TemplateArguments& chat) {
  StartGroup(app, "Chat template");
  return {
      AddTemplateFile(app, chat),
      app.add_option("--tools", chat.tools_file, "A JSON array of tool schemas")->type_name("FILE"),
      app.add_option("--template-arguments", chat.variables_json,
                     R"(Variables, such as '{"enable_thinking": false}')")
          ->type_name("JSON"),
      app.add_option("--date", chat.date, "For templates that write it (default: today)")
          ->type_name("2025-03-07"),
      app.add_flag("--continue", chat.continues, "Go on with the final assistant message"),
      app.add_flag("--parse-special", chat.parse_special_tokens,
                   "Let messages spell special tokens")};
}

// For the commands that apply the template only to messages.
void AddPlainInput(CLI::App& app, Arguments& arguments) {
  AddInput(app, arguments.input);
  for (CLI::Option* option : AddTemplate(app, arguments.chat)) option->needs("--messages");
}

void AddBias(const std::string& text, GenerateOptions& options) {
  const size_t equals = text.find('=');
  TokenId token = 0;
  float bias = 0;
  if (equals == std::string::npos || !absl::SimpleAtoi(text.substr(0, equals), &token) ||
      !absl::SimpleAtof(text.substr(equals + 1), &bias)) {
    throw UsageError("--logit-bias: expected ID=BIAS, such as 42=-1.5, not '" + text + "'");
  }
  options.logit_bias[token] = bias;
}

void AddTopLogprobs(CLI::App& app, GenerateOptions& options) {
  app.add_option("--top-logprobs", options.top_logprobs,
                 "Report this many of the likeliest tokens at each position, in JSON")
      ->check(Count(0));
}

void AddChoice(CLI::App& app, GenerateOptions& options) {
  AddOptional(app, "--temperature", options.temperature, "0 takes the likeliest token")
      ->check(NotNegative());
  AddOptional(app, "--top-k", options.top_k, "Keep this many tokens; 0 keeps all")
      ->check(NotNegative());
  AddOptional(app, "--top-p", options.top_p, "Keep the fewest with this much probability")
      ->check(Share());
  AddOptional(app, "--min-p", options.min_p, "Keep those this likely, relative to the likeliest")
      ->check(Share());
  app.add_option("--seed", options.seed, "Decides the draws (default: 0)")
      ->check(Within(0, 0x1p64, "from 0 to 2^64 - 1"));
  const auto bias = [&options](const std::string& text) { AddBias(text, options); };
  AddRepeatable(app, "--logit-bias", bias, "Add to a token's logit, or ban it with -inf")
      ->type_name("ID=BIAS");
  AddOptional(app, "--repetition-penalty", options.repetition_penalty, "1 is none")
      ->check(Within(std::numeric_limits<float>::min(), kLargest, "above 0"));
  app.add_option("--presence-penalty", options.presence_penalty, "0 is none")->check(Finite());
  app.add_option("--frequency-penalty", options.frequency_penalty, "0 is none")->check(Finite());
}

void AddSampling(CLI::App& app, GenerateOptions& options) {
  StartGroup(app, "Generation (default: the model's own settings)");
  AddOptional(app, "-n,--max-tokens", options.max_tokens, "The most tokens to generate")
      ->check(NotNegative());
  AddChoice(app, options);
  const auto stop = [&options](const std::string& text) { options.stop.push_back(text); };
  AddRepeatable(app, "--stop", stop, "End before this text");
  app.add_flag("--ignore-eos", options.ignore_end_tokens, "Carry on past end tokens");
  app.add_flag("--ignore-model-settings", options.ignore_model_settings,
               "Set aside what the model's files say about generating");
  AddTopLogprobs(app, options);
  app.add_option("--speculate", options.speculate,
                 "Check up to this many guesses a step, from the draft or else from earlier text")
      ->check(Count(0));
}

void AddGenerate(CLI::App& app, Arguments& arguments) {
  AddModel(app, arguments);
  const std::vector<CLI::Option*> sources = AddInput(app, arguments.input);
  CLI::Option* batch =
      app.add_option("--batch-file", arguments.batch_file, "Many requests, one JSON object a line")
          ->type_name("FILE");
  for (CLI::Option* source : sources) batch->excludes(source);
  AddPath(app, "--resume", arguments.results_file,
          "Add to this file the batch's results that it lacks")
      ->needs(batch);

  std::vector<CLI::Option*> templated = AddTemplate(app, arguments.chat);
  templated.push_back(app.add_option("--system", arguments.system, "The system message"));
  CLI::Option* raw = app.add_flag("--raw", arguments.raw, "Continue the text, with no template");
  for (CLI::Option* option : templated) option->excludes(raw)->excludes("--token-ids");
  raw->excludes("--messages");

  AddSampling(app, arguments.generation);
  app.add_option("--json-schema", arguments.schema_file, "Reply with JSON that is valid under this")
      ->type_name("FILE")
      ->excludes("--stop")
      ->excludes("--ignore-eos");
  GenerateOptions& options = arguments.generation;
  app.add_option("--regex", options.regex, "Reply with text that matches this, whole")
      ->excludes("--json-schema");
  app.add_option("--tool-choice", options.tool_choice, "Whether to call a tool, or which")
      ->type_name("auto|required|none|NAME");
  AddOptional(app, "--reasoning-budget", options.reasoning_budget, "The most tokens of reasoning")
      ->check(Count(0));
  StartGroup(app, "Sessions");
  AddPath(app, "--save-session", arguments.save_session, "Write a snapshot after each reply")
      ->excludes(batch);
  app.add_option("--load-session", arguments.load_session, "Carry on from a snapshot")
      ->type_name("FILE")
      ->excludes(batch)
      ->excludes("--system");
}

void AddScore(CLI::App& app, Arguments& arguments) {
  AddPath(app, "--logits-out", arguments.logits_file, "Write float32 [tokens, vocabulary]")
      ->type_name("FILE.npy");
  AddTopLogprobs(app, arguments.generation);
  AddModel(app, arguments);
  AddPlainInput(app, arguments);
}

void AddTokenize(CLI::App& app, Arguments& arguments) {
  AddModel(app, arguments);
  AddPlainInput(app, arguments);
}

void AddInspect(CLI::App& app, Arguments& arguments) {
  app.add_option("--graph", arguments.graph_format, "Write the graph before and after fusion")
      ->check(CLI::IsMember({"text", "dot"}));
  AddPath(app, "--plan-out", arguments.plan_file, "Write the plan as a FlatBuffer");
  AddModel(app, arguments);
}

void AddBench(CLI::App& app, Arguments& arguments) {
  BenchArguments& bench = arguments.bench;
  const auto add = [&](const char* name, int& target, const char* help) {
    return app.add_option(name, target, help)->capture_default_str();
  };
  add("-p", bench.prompt_tokens, "Tokens to prefill; 0 skips that run")->check(Count(0));
  add("-n", bench.generated_tokens, "Tokens to decode; 0 skips that run")->check(Count(0));
  add("-d,--depth", bench.depth, "Tokens in each sequence before each run")->check(Count(0));
  add("--batch", bench.batch, "Sequences at once")->check(Count(1, 4096));
  add("-r,--repeats", bench.repeats, "Timed runs, after one to warm up")->check(Count(1));
  app.add_flag("--profile", bench.profile, "Also time each kind of kernel");
  AddModel(app, arguments);
  StartGroup(app, "Sampling (default: greedy, or with a filter, temperature 1)");
  AddChoice(app, arguments.generation);
  app.add_option("--top-logprobs", arguments.generation.top_logprobs, "Rank this many tokens")
      ->check(Count(0));
  app.add_option("--json-schema", arguments.schema_file, "One whose values take at least -n tokens")
      ->type_name("FILE");
}

void AddVerify(CLI::App& app, Arguments& arguments) {
  app.add_option("-p", arguments.verified_tokens, "The length of the sequence to check")
      ->capture_default_str()
      ->check(Count(16, 1 << 20));
  AddModel(app, arguments);
}

void AddTranscribe(CLI::App& app, Arguments& arguments) {
  SpeechArguments& speech = arguments.speech;
  TranscribeOptions& options = speech.options;
  app.add_option("--language", options.language, "A code, such as en (default: detect it)");
  CLI::Option* format = app.add_option("--format", speech.format, "Default: text, a segment a line")
                            ->check(CLI::IsMember({"text", "json", "srt", "vtt"}));
  app.add_flag("--translate", options.translate, "Write English, whatever is spoken");
  app.add_flag_callback(
      "--no-timestamps", [&options] { options.timestamps = false; }, "One segment for each 30 s");
  app.add_flag_callback(
      "--keep-silence", [&options] { options.skip_silence = false; },
      "Keep what the model writes where there is no speech");
  app.add_option("-n,--max-tokens", options.max_tokens, "The most tokens for each 30 s")
      ->check(Count(1));
  AddModel(app, arguments);
  format->excludes("--json");
  app.add_option("AUDIO", speech.audio, "An audio or video file, or - for standard input")
      ->group(app.get_option("MODEL")->get_group())
      ->required();
}

void AddEmbed(CLI::App& app, Arguments& arguments) {
  EmbedOptions& options = arguments.retrieval.options;
  AddOptional(app, "--prefix", options.prompt, "Put this prompt before the text");
  app.add_option("--prompt-name", options.prompt_name, "Use this prompt of the model's own")
      ->excludes("--prefix");
  app.add_option("--dimensions", options.dimensions, "Keep this many numbers")->check(Count(1));
  app.add_flag_function(
      "--normalize,!--no-normalize", [&options](int64_t votes) { options.normalize = votes > 0; },
      "Scale to a length of 1, or not (default: as the model says)");
  app.add_flag("--truncate", options.truncate, "Cut a text that is too long");
  AddModel(app, arguments);
  const std::vector<CLI::Option*> sources = AddInput(app, arguments.input);
  CLI::Option* texts = AddPath(app, "--texts", arguments.retrieval.texts_file,
                               "A JSON array of strings; each vector gets a line");
  for (CLI::Option* source : sources) texts->excludes(source);
  app.remove_option(app.get_option("--messages"));
}

void AddRerank(CLI::App& app, Arguments& arguments) {
  RetrievalArguments& retrieval = arguments.retrieval;
  AddOptional(app, "-p,--query", arguments.input.text, "What is looked for")->required();
  AddPath(app, "--documents", retrieval.texts_file, "A JSON array of strings")->required();
  AddOptional(app, "--instruction", retrieval.options.prompt, "In place of the model's own");
  app.add_flag("--truncate", retrieval.options.truncate, "Cut a pair that is too long");
  AddModel(app, arguments);
}

void AddServe(CLI::App& app, Arguments& arguments) {
  server::Options& server = arguments.server;
  const auto add = [&](const char* name, auto& target, const char* help) {
    return app.add_option(name, target, help)->capture_default_str();
  };
  add("--host", server.host, "The address to listen at; any but loopback needs API keys");
  add("--port", server.port, "0 takes any that is free")->check(Count(0, 65535));
  app.add_option("--api-key-file", server.api_key_file, "The keys that clients may use, one a line")
      ->check(CLI::ExistingFile)
      ->type_name("FILE");
  const auto host = [&server](const std::string& name) { server.allowed_hosts.push_back(name); };
  AddRepeatable(app, "--allow-host", host, "Another name by which clients reach the server");
  const auto origin = [&server](const std::string& url) { server.allowed_origins.push_back(url); };
  AddRepeatable(app, "--allow-origin", origin, "A web page's origin that may use the server");
  add("--parallel", server.parallel, "Sequences at once")->check(Count(1, 512));
  add("--queue", server.queue, "Requests that may wait beyond those")->check(Count(0, 512));
  add("--timeout", server.timeout, "Seconds that a slow or idle client is given")->check(Count(1));
  AddTemplateFile(app, arguments.chat);
  AddModel(app, arguments);
  app.remove_option(app.get_option("--json"));
}

struct Command {
  const char* name;
  const char* summary;
  void (*add_options)(CLI::App&, Arguments&);
  void (*run)(const Arguments&);
  const char* example;
};

constexpr auto kCommands = std::to_array<Command>({
    {"serve", "Answer requests in OpenAI's HTTP API", AddServe, RunServe, "model.gguf --port 8080"},
    {"score", "Report how likely each token of a text is", AddScore, RunScore,
     "model.gguf -f essay.txt --json --logits-out logits.npy"},
    {"embed", "Write a text's vector", AddEmbed, RunEmbed,
     R"(hf:sentence-transformers/all-MiniLM-L6-v2 -p "A cat" --json)"},
    {"rerank", "Score documents against a query", AddRerank, RunRerank,
     R"(hf:cross-encoder/ms-marco-MiniLM-L6-v2 -p "Who wrote it?" --documents found.json)"},
    {"tokenize", "Write the tokens of a text; needs no weights", AddTokenize, RunTokenize,
     "model.gguf --messages chat.json --json"},
    {"inspect", "Describe a model and what fusion does to its graph", AddInspect, RunInspect,
     "model.gguf --graph dot | dot -Tsvg -O"},
    {"bench", "Time prefill and decoding", AddBench, RunBench,
     "model.gguf -p 0 -n 128 -d 4096 --batch 8"},
    {"verify", "Check the same-bits contract on this device", AddVerify, RunVerify,
     "model.gguf --backend cuda -p 2048"},
    {"tune", "Find and keep the fastest Vulkan settings for a model", AddModel, RunTune,
     "model.gguf --backend vulkan"},
    {"transcribe", "Write what is said in a recording, with Whisper", AddTranscribe, RunTranscribe,
     "hf:openai/whisper-small talk.mp3 --format srt > talk.srt"},
    {"devices", "List the devices of each back end", AddJson, RunDevices, "--json"},
});

void CheckSpelling(const CLI::App& app, const std::vector<std::string>& words) {
  if (words.empty()) return;
  std::vector<std::string> commands;
  const CLI::App* chosen = &app;
  for (const Command& command : kCommands) {
    commands.emplace_back(command.name);
    if (words.front() == command.name) chosen = app.get_subcommand(command.name);
  }
  CheckFirstWord(words.front(), commands);
  KnownOptions known;
  for (const CLI::Option* option : chosen->get_options()) {
    const bool takes_value = option->get_items_expected_max() > 0;
    for (const std::string& name : option->get_snames()) known["-" + name] = takes_value;
    for (const std::string& name : option->get_lnames()) known["--" + name] = takes_value;
  }
  CheckOptionNames(words, known);
}

void ChooseGeneration(Arguments& arguments) {
  if (!arguments.batch_file.empty()) {
    arguments.command = RunBatch;
    return;
  }
  InputArguments& input = arguments.input;
  if (arguments.chat.continues && !input.messages_file) {
    if (input.given() || arguments.load_session.empty()) {
      throw UsageError("--continue needs --messages, or --load-session and no other input");
    }
    input.text = "";
  }
  const bool chat = !input.given() && isatty(STDIN_FILENO) != 0;
  if (chat && arguments.raw) throw UsageError("--raw needs a text to continue: give -p or -f");
  arguments.command = chat ? RunChat : RunGenerate;
}

}  // namespace

std::optional<Arguments> ParseArguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app(
      "Runs a language model, with the same bits every time.\n"
      "Without a command it generates text, or chats if there is no input.",
      "run-model");
  app.formatter(std::make_shared<PlainHelp>());
  app.set_version_flag("--version", Version());
  app.require_subcommand(0, 1);
  for (const Command& command : kCommands) {
    CLI::App& options = *app.add_subcommand(command.name, command.summary)->group("Commands");
    options.footer(std::string("Example:\n  run-model ") + command.name + " " + command.example);
    options.callback([&] { arguments.command = command.run; });
    command.add_options(options, arguments);
  }
  AddGenerate(app, arguments);
  app.footer(kExamples);
  CheckSpelling(app, {argv + 1, argv + argc});
  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    Print(app.help());
    return std::nullopt;
  } catch (const CLI::CallForVersion& version) {
    Print(std::string(version.what()) + "\n");
    return std::nullopt;
  } catch (const CLI::ExtrasError& error) {
    throw UsageError(std::string(error.what()) + "; a prompt goes after -p, in quotes");
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (arguments.command == nullptr) {
    ChooseGeneration(arguments);
  } else if (!app.parse_order().empty()) {
    throw UsageError("the command must come first");
  }
  if (arguments.model.empty() && arguments.command != RunDevices) {
    throw UsageError("MODEL is required");
  }
  const bool prints_text = !arguments.json && arguments.command != RunBatch;
  if (arguments.generation.top_logprobs > 0 && prints_text && arguments.command != RunBench) {
    throw UsageError("--top-logprobs requires --json");
  }
  if (arguments.speech.format.empty()) arguments.speech.format = arguments.json ? "json" : "text";
  CheckFiles(arguments);
  arguments.generation.json_schema = ReadOptionalText(arguments.schema_file);
  if (arguments.verbose) {
    arguments.load.on_log = [](LogLevel /*level*/, const std::string& line) { Note(line); };
  }
  return arguments;
}

}  // namespace isofuse::tools::cli
