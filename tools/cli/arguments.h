#pragma once

#include <optional>
#include <string>
#include <vector>

#include "isofuse/isofuse.h"
#include "tools/server/options.h"

namespace isofuse::tools::cli {

// Where the prompt comes from: one of these, a file and then a text, or else standard input.
struct InputArguments {
  std::optional<std::string> text;
  std::optional<std::string> file;
  std::optional<std::string> token_ids;
  std::optional<std::string> messages_file;

  bool given() const { return text || file || token_ids || messages_file; }
};

struct TemplateArguments {
  std::string template_file;
  std::string tools_file;
  std::string variables_json;
  std::string date;
  bool parse_special_tokens = false;
  bool continues = false;
};

struct BenchArguments {
  int prompt_tokens = 512;
  int generated_tokens = 128;
  int depth = 0;
  int batch = 1;
  int repeats = 5;
  bool profile = false;
};

struct SpeechArguments {
  std::string audio;
  std::string format;  // "text", "json", "srt" or "vtt".
  TranscribeOptions options;
};

struct RetrievalArguments {
  std::string texts_file;  // A JSON array of texts to embed, or of documents to score.
  EmbedOptions options;
};

// The command line. Each command reads the fields for which it has options.
struct Arguments {
  void (*command)(const Arguments&) = nullptr;
  std::string model;
  bool update = false;
  LoadOptions load;
  bool json = false;
  bool verbose = false;

  InputArguments input;
  TemplateArguments chat;
  GenerateOptions generation;
  std::string schema_file;
  std::string system;
  bool raw = false;
  std::string batch_file;
  std::string results_file;
  std::string load_session;
  std::string save_session;

  std::string logits_file;
  std::string graph_format;
  std::string plan_file;
  BenchArguments bench;
  int verified_tokens = 320;
  SpeechArguments speech;
  RetrievalArguments retrieval;
  server::Options server;
};

// Gives nothing once it has printed the help or the version. Throws Failure.
std::optional<Arguments> ParseArguments(int argc, const char* const* argv);

}  // namespace isofuse::tools::cli
