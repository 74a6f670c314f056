#include "tools/common/console.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "tools/common/failure.h"
#include "tools/common/text.h"

namespace isofuse::tools {

namespace {

bool Put(std::string_view text, std::FILE* stream) {
  std::string harmless;
  if (isatty(fileno(stream)) != 0) text = harmless = Harmless(text);
  if (text.empty()) return true;
  return std::fwrite(text.data(), text.size(), 1, stream) == 1 && std::fflush(stream) == 0;
}

}  // namespace

void Print(std::string_view text) {
  if (Put(text, stdout)) return;
  if (errno == EPIPE) throw ClosedPipe();
  throw SystemFailure("cannot write to standard output");
}

void Note(const std::string& line) { Put(line + "\n", stderr); }

void Complain(std::string message) {
  std::ranges::replace_if(message, absl::ascii_isspace, ' ');
  Note("run-model: " + message);
}

std::string Table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment) {
  std::vector<int> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
    }
  }
  std::string table;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppendFormat(&line, "%*s  ", alignment[i] == 'l' ? -widths[i] : widths[i], row[i]);
    }
    absl::StrAppendFormat(&table, "%s\n", absl::StripTrailingAsciiWhitespace(line));
  }
  return table;
}

std::string Bytes(size_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 1e9) return absl::StrFormat("%.2f GB", size / 1e9);
  return size >= 1e6 ? absl::StrFormat("%.1f MB", size / 1e6)
                     : absl::StrFormat("%.1f kB", size / 1e3);
}

void Progress::Show(size_t done) const {
  constexpr int kWidth = 30;
  if (isatty(STDERR_FILENO) == 0 || total_ == 0) return;
  absl::FPrintF(stderr, "\r[%-*s] %d/%d", kWidth, std::string(kWidth * done / total_, '#'), done,
                total_);
}

void Progress::ShowCount(size_t done) {
  if (isatty(STDERR_FILENO) != 0) absl::FPrintF(stderr, "\r%d done", done);
}

void Progress::Erase() {
  if (isatty(STDERR_FILENO) != 0) std::fputs("\r\033[K", stderr);
}

}  // namespace isofuse::tools
