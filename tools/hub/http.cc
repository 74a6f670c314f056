#include "tools/hub/http.h"

#include <curl/curl.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace isofuse::hub {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 60;
constexpr long kMaxRedirects = 10;

struct Receiver {
  static size_t Write(char* data, size_t /*unit*/, size_t size, void* self) {
    Receiver& receiver = *static_cast<Receiver*>(self);
    receiver.status = receiver.sink({data, size});
    return receiver.status.ok() ? size : CURL_WRITEFUNC_ERROR;
  }

  const Sink& sink;
  absl::Status status;
};

absl::Status Refusal(long code) {
  const std::string answer = absl::StrCat(" (HTTP ", code, ")");
  if (code == 401 || code == 403) {
    return absl::PermissionDeniedError("no such model, or it needs an HF_TOKEN with access" +
                                       answer);
  }
  if (code == 404) return absl::NotFoundError("not found" + answer);
  return absl::UnavailableError("the server failed" + answer);
}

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

}  // namespace

std::string EscapePath(std::string_view path) {
  constexpr std::string_view kPlain = "/-._~";
  std::string escaped;
  for (const char byte : path) {
    const bool plain = absl::ascii_isalnum(byte) || kPlain.find(byte) != std::string_view::npos;
    escaped += plain ? std::string(1, byte) : absl::StrFormat("%%%02X", static_cast<uint8_t>(byte));
  }
  return escaped;
}

absl::Status Get(const std::string& url, const std::string& token, uint64_t offset,
                 const Sink& sink) {
  Receiver receiver = {sink};
  std::array<char, CURL_ERROR_SIZE> detail{};
  const std::shared_ptr<CURL> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) return absl::InternalError("cannot start libcurl");
  SetConnectionOptions(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(offset));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Receiver::Write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  if (!token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
  }

  const CURLcode outcome = curl_easy_perform(curl);
  RETURN_IF_ERROR(receiver.status);
  if (outcome == CURLE_OK) return absl::OkStatus();
  if (outcome == CURLE_RANGE_ERROR) return absl::OutOfRangeError(detail.data());
  if (outcome != CURLE_HTTP_RETURNED_ERROR) {
    return absl::UnavailableError(detail[0] != '\0' ? detail.data() : curl_easy_strerror(outcome));
  }
  long code = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
  return Refusal(code);
}

}  // namespace isofuse::hub
