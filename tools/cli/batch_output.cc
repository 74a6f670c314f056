#include "tools/cli/batch_output.h"

#include <fcntl.h>
#include <sys/file.h>

#include <fstream>

#include "absl/strings/str_format.h"
#include "tools/cli/replies.h"
#include "tools/common/console.h"

namespace isofuse::tools::cli {

BatchOutput::BatchOutput(const std::string& path, BatchInput& input) {
  if (path.empty()) return;
  file_.emplace(open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), path);
  if (flock(file_->number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Failure("another run is writing " + path);
  }
  Resume(path, input);
}

void BatchOutput::Add(const Sample& sample, const Result<Completion>& outcome, const Model& model) {
  Json::Fields fields = Heading(sample);
  fields.insert(fields.end(), sample.line->passed_on.begin(), sample.line->passed_on.end());
  if (outcome) {
    AddCompletion(*outcome, model, fields);
  } else {
    fields.emplace_back("error", outcome.error().message());
  }
  std::string line = Json::Object(fields).Line();

  const std::lock_guard lock(mutex_);
  ++counts_.results;
  counts_.failed += outcome ? 0 : 1;
  counts_.tokens += outcome ? outcome->tokens.size() : 0;
  if (outcome && IsJsonCutOff(*outcome, sample.line->options)) ++counts_.cut_off;
  waiting_[sample.place] = std::move(line);
  Progress::Erase();
  for (; const auto next = waiting_.extract(written_); ++written_) {
    file_ ? file_->Write(next.mapped()) : Print(next.mapped());
  }
  Progress::ShowCount(written_);
}

// The fields that tell one result from any other.
Json::Fields BatchOutput::Heading(const Sample& sample) const {
  Json::Fields fields = {{"line", sample.line->number}};
  if (sample.line->samples > 1) fields.emplace_back("sample", sample.index);
  if (file_) fields.emplace_back("line_hash", absl::StrFormat("%016x", sample.line->hash));
  return fields;
}

void BatchOutput::Resume(const std::string& path, BatchInput& input) {
  std::ifstream earlier(path, std::ios::binary);
  size_t whole_bytes = 0;
  // A last line without its end was being written when the run was interrupted.
  for (std::string line; std::getline(earlier, line) && !earlier.eof(); ++written_) {
    const std::optional<Sample> sample = input.Next();
    const std::string heading = sample ? Json::Object(Heading(*sample)).Line() : "";
    if (!sample || !line.starts_with(heading.substr(0, heading.rfind('}')))) {
      throw Failure(absl::StrFormat("line %d of %s was not written by --resume for this batch file",
                                    written_ + 1, path));
    }
    whole_bytes += line.size() + 1;
  }
  if (!earlier.eof()) throw SystemFailure("cannot read " + path);
  std::filesystem::resize_file(path, whole_bytes);
  counts_.resumed = written_;
}

}  // namespace isofuse::tools::cli
