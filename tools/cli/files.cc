#include "tools/cli/files.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>

#include "absl/strings/str_format.h"
#include "tools/common/console.h"

namespace isofuse::tools::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStandardInput = "/dev/stdin";

struct Output {
  const char* option;
  const std::string& path;
  const char* kind;
  std::string_view magic;
  int magic_offset = 0;
  bool takes_streams = true;
};

// But for the model and the session.
std::vector<std::string> InputsOf(const Arguments& arguments) {
  const InputArguments& input = arguments.input;
  std::vector<std::string> paths = {input.file.value_or(""),      input.messages_file.value_or(""),
                                    arguments.chat.template_file, arguments.chat.tools_file,
                                    arguments.schema_file,        arguments.batch_file};
  paths.push_back(arguments.retrieval.texts_file);
  std::ranges::replace(paths, std::string("-"), std::string(kStandardInput));
  return paths;
}

// For the commands that take a prompt.
int ReadersOfStandardInput(const Arguments& arguments) {
  const bool holds_the_prompt = !arguments.input.given() && arguments.batch_file.empty() &&
                                arguments.retrieval.texts_file.empty();
  return static_cast<int>(std::ranges::count(InputsOf(arguments), kStandardInput)) +
         (holds_the_prompt ? 1 : 0);
}

bool IsOfKind(const Output& output) {
  std::string start(output.magic.size(), '\0');
  std::ifstream(output.path, std::ios::binary)
      .seekg(output.magic_offset)
      .read(start.data(), std::ssize(start));
  return start == output.magic;
}

// Where a file of this name is or would be made, past any links.
fs::path Destination(fs::path path) {
  constexpr int kMaxLinks = 40;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path); ++i) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  return fs::absolute(path);
}

void CheckOutput(const Output& output, const std::vector<std::string>& inputs) {
  const auto refusal = [&](const std::string& cause) {
    return Failure(absl::StrFormat("%s %s: %s", output.option, output.path, cause));
  };
  std::error_code error;
  const fs::file_status status = fs::status(output.path, error);
  if (!fs::status_known(status)) throw refusal(error.message());
  if (output.takes_streams && (is_fifo(status) || is_character_file(status))) return;
  if (exists(status) && !is_regular_file(status)) throw refusal("that is not a regular file");
  if (std::ranges::any_of(inputs, [&](auto& input) { return IsSameFile(input, output.path); })) {
    throw refusal("that is an input of this command");
  }
  if (IsSameFile("/dev/stdout", output.path)) throw refusal("standard output goes there too");
  if (HoldsData(output.path) && !IsOfKind(output)) {
    throw refusal(absl::StrFormat("that file is not %s, so it is not replaced", output.kind));
  }
  const fs::path folder = Destination(output.path).parent_path() / "";
  if (access(folder.c_str(), W_OK) != 0) {
    throw refusal(folder.string() + ": " + std::strerror(errno));
  }
  if (exists(status) && access(output.path.c_str(), W_OK) != 0) throw refusal(std::strerror(errno));
}

}  // namespace

void CheckFiles(const Arguments& arguments) {
  if (ReadersOfStandardInput(arguments) > 1) {
    throw UsageError("standard input can be read only once; name a file, or give the prompt by -p");
  }
  std::vector<std::string> inputs = InputsOf(arguments);
  inputs.insert(inputs.end(), {arguments.model, kStandardInput});
  for (const Output& output :
       {Output{"--save-session", arguments.save_session, "a session", "isofuse\x1a", 0, false},
        Output{"--logits-out", arguments.logits_file, "a NumPy array", "\x93NUMPY"},
        Output{"--resume", arguments.results_file, "a batch's results", "{\"line\":", 0, false},
        Output{"--plan-out", arguments.plan_file, "a plan", "IFPL", 4}}) {
    if (!output.path.empty()) CheckOutput(output, inputs);
  }
}

void HintAtUnreadInput(const Arguments& arguments) {
  int waiting = 0;
  // A shell loop that reads a file has moved on from its start.
  if (ReadersOfStandardInput(arguments) > 0 || isatty(STDIN_FILENO) != 0 ||
      lseek(STDIN_FILENO, 0, SEEK_CUR) > 0 || ioctl(STDIN_FILENO, FIONREAD, &waiting) != 0) {
    return;
  }
  if (waiting > 0)
    Note("Standard input was not read. With -f -, the model gets it before -p's text.");
}

bool IsSameFile(const std::string& one, const std::string& other) {
  std::error_code ignored;
  return fs::equivalent(one, other, ignored);
}

bool HoldsData(const std::string& path) { return fs::is_regular_file(path) && !fs::is_empty(path); }

OutputFile::OutputFile(const std::string& path) {
  const fs::file_status earlier = fs::status(path);
  if (exists(earlier) && !is_regular_file(earlier)) {
    file_.emplace(open(path.c_str(), O_WRONLY | O_CLOEXEC), path);
    return;
  }
  destination_ = Destination(path);
  draft_ = absl::StrFormat("%s.%d.partial", destination_.string(), getpid());
  const auto mode = exists(earlier) ? static_cast<mode_t>(earlier.permissions()) : 0666;
  file_.emplace(open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), path);
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::Commit() {
  if (draft_.empty()) return;
  file_->Sync();
  fs::rename(draft_, destination_);
  draft_.clear();
}

}  // namespace isofuse::tools::cli
