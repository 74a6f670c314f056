#include "tools/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tools/common/console.h"

namespace isofuse::tools::hub {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 60;
constexpr long kMaxRedirects = 10;
constexpr std::chrono::minutes kLongestWait(5);  // The hub's rate limits last as long.

// Exceptions wait here, since they must not pass through libcurl.
struct Receiver {
  static size_t Write(char* data, size_t /*unit*/, size_t size, void* self) {
    Receiver& receiver = *static_cast<Receiver*>(self);
    try {
      if (receiver.sink({data, size})) return size;
    } catch (...) {
      receiver.failure = std::current_exception();
    }
    return CURL_WRITEFUNC_ERROR;
  }

  const Sink& sink;
  std::exception_ptr failure;
};

void SetConnectionOptions(CURL* curl) {
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "isofuse");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMaxRedirects);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  // How the Python client is told of a company's own certificate authority.
  if (const char* bundle = std::getenv("SSL_CERT_FILE"); bundle != nullptr && *bundle != '\0') {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle);
  }
}

// The values of all of the last response's headers of that name, as one list.
std::string Header(CURL* curl, const char* name) {
  std::string values;
  curl_header* header = nullptr;
  for (size_t i = 0; curl_easy_header(curl, name, i, CURLH_HEADER, -1, &header) == CURLHE_OK; ++i) {
    absl::StrAppend(&values, header->value, ",");
  }
  return values;
}

// From a header such as `Link: <https://...>; rel="next"`.
std::string NextPage(CURL* curl, const std::string& url) {
  for (const absl::string_view link : absl::StrSplit(Header(curl, "Link"), '<')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(link, '>');
    if (!absl::StrContains(absl::StrReplaceAll(parts.second, {{"\"", ""}}), "rel=next")) continue;
    const std::shared_ptr<CURLU> whole(curl_url(), curl_url_cleanup);
    char* next = nullptr;
    if (curl_url_set(whole.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
        curl_url_set(whole.get(), CURLUPART_URL, parts.first.c_str(), 0) != CURLUE_OK ||
        curl_url_get(whole.get(), CURLUPART_URL, &next, 0) != CURLUE_OK) {
      throw Failure("the hub's link to a next page is not a URL");
    }
    return std::shared_ptr<char>(next, curl_free).get();
  }
  return "";
}

// From Retry-After, or from the hub's own `RateLimit: "api";r=0;t=55`.
std::chrono::seconds RequestedWait(CURL* curl) {
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  const std::string limit = Header(curl, "RateLimit");
  if (const size_t spent = limit.find(";r=0;t="); spent != std::string::npos) {
    std::sscanf(&limit[spent], ";r=0;t=%9" CURL_FORMAT_CURL_OFF_T, &seconds);
  }
  return std::chrono::seconds(seconds);
}

[[noreturn]] void ThrowRefusal(CURL* curl) {
  long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  const std::string answer = absl::StrCat(" (HTTP ", code, ")");
  if (code == 401 || code == 403) {
    throw Failure("no such model, or it needs an HF_TOKEN with access, or 'hf auth login'" +
                  answer);
  }
  if (code == 404) throw Failure("not found" + answer, ErrorCode::kNotFound);
  if (code == 429) throw Transient("too many requests" + answer, RequestedWait(curl));
  if (code == 408 || code >= 500)
    throw Transient("the server failed" + answer, RequestedWait(curl));
  throw Failure("the server refused" + answer);
}

// A machine that has no network, or does not trust the server, is told so at once.
bool MayPass(CURLcode outcome) {
  constexpr std::array kBreaks = {
      CURLE_GOT_NOTHING, CURLE_HTTP2,      CURLE_HTTP2_STREAM,      CURLE_PARTIAL_FILE,
      CURLE_RECV_ERROR,  CURLE_SEND_ERROR, CURLE_SSL_CONNECT_ERROR, CURLE_OPERATION_TIMEDOUT};
  return std::ranges::count(kBreaks, outcome) > 0;
}

}  // namespace

std::string EscapeUrl(std::string_view text, std::string_view plain) {
  std::string escaped;
  for (const char byte : text) {
    const bool stays = absl::ascii_isalnum(byte) || absl::StrContains("-._~", byte) ||
                       plain.find(byte) != std::string_view::npos;
    escaped += stays ? std::string(1, byte) : absl::StrFormat("%%%02X", static_cast<uint8_t>(byte));
  }
  return escaped;
}

std::string Get(const Settings& settings, const std::string& url, uint64_t offset,
                const Sink& sink) {
  Receiver receiver = {sink};
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::shared_ptr<CURL> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) throw Failure("cannot start libcurl");
  SetConnectionOptions(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(offset));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Receiver::Write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  if (!settings.token.empty() && url.starts_with(settings.endpoint + "/")) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }

  const CURLcode outcome = curl_easy_perform(curl);
  if (receiver.failure) std::rethrow_exception(receiver.failure);
  if (outcome == CURLE_OK || outcome == CURLE_WRITE_ERROR) return NextPage(curl, url);
  if (outcome == CURLE_HTTP_RETURNED_ERROR) ThrowRefusal(curl);
  const std::string cause = detail[0] != '\0' ? detail.data() : curl_easy_strerror(outcome);
  if (outcome == CURLE_RANGE_ERROR) throw CannotResume(cause);
  if (MayPass(outcome)) throw Transient(cause);
  throw Failure(cause, ErrorCode::kSystem);
}

void Retry(const Settings& settings, const std::function<void()>& attempt,
           const uint64_t& progress) {
  uint64_t height = progress;
  for (int failures = 0;; ++failures) {
    try {
      return attempt();
    } catch (const Transient& failure) {
      if (progress > height) failures = 0;
      height = std::max(height, progress);
      if (failures >= settings.retries || failure.wait() > kLongestWait) throw;
      const std::chrono::duration<double> wait = std::max<std::chrono::milliseconds>(
          settings.first_wait * (1 << failures), failure.wait());
      Note(absl::StrFormat("Trying again in %g s: %s", wait.count(), failure.what()));
      std::this_thread::sleep_for(wait);
    }
  }
}

}  // namespace isofuse::tools::hub
