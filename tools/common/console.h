// Results go to stdout; everything else goes to stderr. A terminal is shown text in its harmless
// form, and a pipe or a file gets the bytes.
#pragma once

#include <chrono>
#include <exception>
#include <string>
#include <string_view>
#include <vector>

namespace isofuse::tools {

// Whoever read the results has gone, as `head` does. That is no failure.
class ClosedPipe : public std::exception {};

// Writes to stdout at once. Throws ClosedPipe or Failure.
void Print(std::string_view text);

// Writes a line to stderr.
void Note(const std::string& line);

// Writes a failure to stderr, as one line.
void Complain(std::string message);

// Lines up rows in columns, to the left or right as `alignment` has an 'l' or an 'r' for each.
std::string Table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

// Such as "1.50 GB".
std::string Bytes(size_t bytes);

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_ = Clock::now();
};

// A bar on stderr, if that is a terminal.
class Progress {
 public:
  explicit Progress(size_t total) : total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Erase(); }

  void Show(size_t done) const;
  // For work whose total is not known.
  static void ShowCount(size_t done);
  // Makes way for other output.
  static void Erase();

 private:
  size_t total_;
};

}  // namespace isofuse::tools
