// How the families of models mark their reasoning and their tool calls. docs/tools.md lists them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "models/text/chat_template.h"

namespace isofuse {

// Up to four ways to write one thing. The first is the usual one.
struct Spellings {
  auto begin() const { return all.begin(); }
  auto end() const { return std::ranges::find(all, ""); }

  std::array<std::string_view, 4> all;
};

struct ReasoningStyle {
  std::string_view signature;  // What a template of this style holds.
  Spellings opens;
  std::string_view close;
  // Set if the content has a header too. Such a reply may reason more than once.
  std::string_view content_open;
};

enum class ArgumentSyntax : uint8_t {
  kJson,    // {"city": "Oslo", "hourly": true}
  kXml,     // <parameter=city>⏎Oslo⏎</parameter>⏎
  kPython,  // (city="Oslo", hourly=True)
  kGemma,   // {city:<|"|>Oslo<|"|>,hourly:true}
};

inline constexpr std::string_view kXmlName = "<parameter=";
inline constexpr std::string_view kXmlEnd = "</parameter>";
inline constexpr std::string_view kGemmaQuote = "<|\"|>";

// An id of a call is what Mistral's templates demand, which suits the others too.
inline constexpr int kIdSize = 9;
inline constexpr std::string_view kIdLetters =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

// The calls of a reply come last in it: `before`, then calls with `between` them, then `after`.
struct CallStyle {
  // What shows that the calls have begun.
  std::vector<std::string_view> Openers() const;

  std::string_view signature;
  // With this the calls begin, wherever it stands. Without one they can only replace the content.
  std::string_view marker;
  std::string_view before;
  Spellings forms;  // Of one call: $N is its name, $I its id and $A its arguments.
  std::string_view between;
  std::string_view after;
  ArgumentSyntax arguments = ArgumentSyntax::kJson;
  bool one_call = false;
};

// A form's literal text, and the letter of the field after it: 0 at the end.
struct FormPiece {
  std::string_view text;
  char field = 0;
};

std::vector<FormPiece> PiecesOf(std::string_view form);

// Null if the template shows none that is known.
const ReasoningStyle* FindReasoningStyle(const ChatTemplate& chat_template);
const CallStyle* FindCallStyle(const ChatTemplate& chat_template);

std::span<const ReasoningStyle> ReasoningStyles();
std::span<const CallStyle> CallStyles();

}  // namespace isofuse
