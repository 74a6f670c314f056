// From speech to text, with Whisper.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "isofuse/model.h"
#include "isofuse/result.h"

namespace isofuse {

// Audio is one channel at this many samples a second, with full scale at -1 and 1.
inline constexpr int kSpeechSampleRate = 16000;

// The longest recording that one call takes.
inline constexpr int kMaxSpeechHours = 24;

// A phrase or a sentence.
struct Segment {
  bool operator==(const Segment&) const = default;

  double start = 0;             // Seconds from the first sample.
  double end = 0;               // Never past the last sample.
  std::string text;             // UTF-8 that is not empty, and has no space at either end.
  std::vector<TokenId> tokens;  // What the model wrote, timestamps included.
};

// What was said in a recording.
struct Transcript {
  bool operator==(const Transcript&) const = default;

  std::string text;               // That of all segments.
  std::string language;           // Such as "en". Empty if there was no speech to tell it by.
  std::vector<Segment> segments;  // In order.
};

// The same options and samples always give the same transcript.
struct TranscribeOptions {
  // One of SpeechModel::languages(). Empty: detected from the first window that has speech.
  std::string language = {};
  // Writes English, whatever is spoken.
  bool translate = false;
  // Whether the model times its phrases. If not, each window of 30 s is one segment.
  bool timestamps = true;
  // Keeps out what the model invents: leaves out windows that are silent or in which it hears no
  // speech, and decodes a window again, with seeded draws, if it falls into a loop.
  bool skip_silence = true;
  // The most tokens for each window. 0: as many as the context holds.
  int max_tokens = 0;

  // Ends the call, from any thread and within one step, with ErrorCode::kCancelled.
  std::stop_token stop_token = {};
  // Called on the calling thread after each window, and with 0 first and 1 last.
  std::function<void(double fraction)> on_progress = {};
  // Gets each segment as soon as it is known, on the calling thread.
  std::function<void(const Segment& segment)> on_segment = {};
};

// Whisper on a device. Copies are cheap and refer to the same one. Any number of threads may use it
// at once; their windows share steps.
class ISOFUSE_API SpeechModel {
 public:
  struct ISOFUSE_PRIVATE Impl;

  // Loads a Hugging Face folder. Model::Estimate and Inspect take such a folder too.
  static Result<SpeechModel> Load(const std::filesystem::path& path,
                                  const LoadOptions& options = {});

  // What was loaded. Its counts of tokens are the decoder's.
  const ModelInfo& info() const;

  // The codes of the languages that it knows, such as "en".
  const std::vector<std::string>& languages() const;

  // The counts so far, over all transcriptions.
  ModelStatistics statistics() const;

  // Decodes greedily, one window after another.
  Result<Transcript> Transcribe(std::span<const float> samples,
                                const TranscribeOptions& options = {}) const;

 private:
  friend struct Internals;
  explicit SpeechModel(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace isofuse
