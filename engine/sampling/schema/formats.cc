#include "engine/sampling/schema/formats.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"

namespace isofuse::schema {
namespace {

using absl::StrCat;

// RFC 3339, without the year 0 and leap seconds.
std::string Date() {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  return StrCat(R"(((?!0000)\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30))",
                R"(|(0[13578]|1[02])-31)|(\d\d)", by_four, "|", by_four, "00)-02-29)");
}

std::string Time() {
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  return StrCat(minute, R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])", minute, ")");
}

std::string Duration() {
  const auto units = [](const char* large, const char* middle, const char* small) {
    const auto unit = [](const char* letter) { return StrCat(R"((\d{1,6})", letter, ")"); };
    const std::string lower = StrCat("(", unit(middle), unit(small), "?)");
    return StrCat("(", unit(large), lower, "?|", lower, "|", unit(small), ")");
  };
  const std::string time = StrCat("(T", units("H", "M", "S"), ")");
  return StrCat("P(", units("Y", "M", "D"), time, "?|", time, R"(|\d{1,6}W))");
}

std::string Ipv4() {
  const std::string byte = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  return StrCat(byte, R"((\.)", byte, "){3}");
}

std::string Ipv6() {
  const auto groups = [](int least, int most) {
    const std::string group = "[0-9A-Fa-f]{1,4}";
    if (most == 0) return std::string();
    return StrCat("(", group, "(:", group, "){", std::max(least - 1, 0), ",", most - 1, "})",
                  least == 0 ? "?" : "");
  };
  std::string pattern = StrCat("(", groups(8, 8), "|::(ffff:)?", Ipv4());
  for (int before = 0; before < 8; ++before) {
    absl::StrAppend(&pattern, "|", groups(before, before), "::", groups(0, 7 - before));
  }
  return pattern + ")";
}

// A last label that starts with a digit would be read as an address.
std::string Hostname(const char* labels_before_last) {
  const std::string rest = "[A-Za-z0-9]*(-[A-Za-z0-9]+)*";
  const std::string short_enough = "(?![A-Za-z0-9-]{64})";
  return StrCat("(", short_enough, "[A-Za-z0-9]", rest, R"(\.))", labels_before_last, short_enough,
                "[A-Za-z]", rest);
}

std::string Email() {
  const std::string word = R"([A-Za-z0-9_%+'-]+)";
  return StrCat("(?=[^@]{1,64}@)", word, R"((\.)", word, ")*@", Hostname("+"), "[A-Za-z]");
}

// RFC 3986: one character of a path, or one of `others`.
std::string UriCharacter(const char* others) {
  return StrCat("([A-Za-z0-9._~!$&'()*+,;=", others, "-]|%[0-9A-Fa-f]{2})");
}

std::string Authority() {
  return StrCat("//(", UriCharacter(":"), R"(+@)?(([A-Za-z0-9_-]+\.)*[A-Za-z][A-Za-z0-9_-]*|)",
                Ipv4(), R"(|\[)", Ipv6(),
                R"(\])(:(\d{1,4}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]))?)");
}

std::string Segments() { return StrCat("(/", UriCharacter(":@"), "*)*"); }

std::string QueryAndFragment() {
  return StrCat(R"((\?)", UriCharacter(":@/?"), "*)?(#", UriCharacter(":@/?"), "*)?");
}

std::string Uri() {
  const std::string scheme = "[a-z][a-z0-9+.-]*:";
  return StrCat("(", scheme, Authority(), "|file://(?=/)|(?!(https?|wss?|ftp):)", scheme, "/?",
                UriCharacter(":@"), "+)", Segments(), QueryAndFragment());
}

std::string UriReference() {
  const std::string start = StrCat("(", Authority(), "|(?!//)", UriCharacter("@"), "*)");
  return StrCat("(", Uri(), "|", start, Segments(), QueryAndFragment(), ")");
}

std::string Uuid(const char* version, const char* variant) {
  const std::string digit = "[0-9A-Fa-f]";
  return StrCat(digit, "{8}-", digit, "{4}-", version, digit, "{3}-", variant, digit, "{3}-", digit,
                "{12}");
}

// What all dialects read, with groups two deep.
std::string RegularExpression() {
  const std::string escape = R"(\\[dDsSwWnrt.^$|?*+()\[\]{}\\/])";
  const std::string set =
      StrCat(R"(\[\^?(a-[b-z]|A-[B-Z]|[01]-[2-9]|[\w .,:;@#%+*/?!=]|)", escape, R"()+-?\])");
  const std::string count = R"((([*+?]|\{[1-9]\d?,?\}|\{\d,(9|[1-9]\d)\})\??)?)";
  std::string pattern;
  for (int depth = 0; depth < 3; ++depth) {
    const std::string group = depth == 0 ? "" : StrCat(R"(|\((\?:)?)", pattern, R"(\))");
    pattern = StrCat(R"((([^\\?*+()\[\]{}^$|]|)", escape, "|", set, group, ")", count, "|[$^|])*");
  }
  return pattern;
}

std::map<std::string_view, Format> ListFormats() {
  const std::string pointer = "(/([^/~]|~[01])*)*";
  const std::string_view looks_like_uri = "^[A-Za-z][^:]*:";
  const std::string_view looks_like_uuid = "^[0-9A-Fa-f-]+$";
  std::map<std::string_view, Format> formats = {
      {"date", {Date(), R"(^\d+-\d+-\d+$)"}},
      {"time", {Time(), R"(^\d+:\d)"}},
      {"date-time", {StrCat(Date(), "T", Time()), R"(^\d+-\d+-\d+\D)"}},
      {"duration", {Duration(), "^[+-]?P"}},
      {"email", {Email(), "@", 254}},
      {"hostname", {Hostname("*"), "^[^:/@ ]*[^:/@ 0-9][^:/@ ]*$", 253}},
      {"ipv4", {Ipv4(), R"(^\d+(\.\d+){3}$)"}},
      {"ipv6", {Ipv6(), ":.*:"}},
      {"uri", {Uri(), looks_like_uri}},
      {"uri-reference", {UriReference(), ""}},
      {"uri-template",
       {StrCat("((?!')", UriCharacter(":@/?#"), R"(|\{[+#./;?&]?\w+\*?(,\w+\*?)*\})*)"), ""}},
      {"uuid", {Uuid("[0-9A-Fa-f]", "[0-9A-Fa-f]"), looks_like_uuid}},
      {"json-pointer", {pointer, "^(/|$)"}},
      {"relative-json-pointer", {StrCat(R"((0|[1-9]{1,3})(#|)", pointer, ")"), R"(^\d)"}},
      {"regex", {RegularExpression(), ""}},
      // These are pydantic's.
      {"uuid1", {Uuid("1", "[89ABab]"), looks_like_uuid}},
      {"uuid4", {Uuid("4", "[89ABab]"), looks_like_uuid}},
      {"uuid7", {Uuid("7", "[89ABab]"), looks_like_uuid}},
      {"uuid3", {Uuid("3", "[89ABab]"), looks_like_uuid}},
      {"uuid5", {Uuid("5", "[89ABab]"), looks_like_uuid}},
      {"ipvanyaddress", {StrCat("(", Ipv4(), "|", Ipv6(), ")"), "[.:]"}},
  };
  for (auto& [name, format] : formats) format.sound = StrCat("^(", format.sound, ")$");
  // The international ones are written in ASCII.
  for (const auto& [name, other] : {std::pair{"idn-email", "email"},
                                    {"idn-hostname", "hostname"},
                                    {"iri", "uri"},
                                    {"url", "uri"},
                                    {"iri-reference", "uri-reference"}}) {
    formats.emplace(name, formats.at(other));
  }
  return formats;
}

}  // namespace

std::optional<Format> FindFormat(std::string_view name) {
  static const std::map<std::string_view, Format> kFormats = ListFormats();
  const auto found = kFormats.find(name);
  if (found == kFormats.end()) return std::nullopt;
  return found->second;
}

}  // namespace isofuse::schema
