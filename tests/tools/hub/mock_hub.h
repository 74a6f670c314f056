#pragma once

#include <openssl/sha.h>

#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tests/tools/hub/mock_server.h"

namespace isofuse::testing {

inline constexpr const char* kGitHashOfBraces = "9e26dfeeb6e641a33dae4961196235bdb965b21b";

inline std::string Sha256(const std::string& bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  return absl::BytesToHexString(digest);
}

// The hub's answers about one repository, owner/repo. It lists two files a page.
struct MockHub {
  using Files = std::map<std::string, std::string>;

  std::string Answer(const Request& request) const {
    constexpr std::string_view kRevision = "/api/models/owner/repo/revision/";
    if (request.path.starts_with(kRevision)) return Describe(request.path.substr(kRevision.size()));
    for (const auto& [commit, files] : commits) {
      if (request.path.starts_with("/api/models/owner/repo/tree/" + commit)) {
        return List(files, request.path);
      }
      for (const auto& [name, bytes] : files) {
        const std::string escaped =
            absl::StrReplaceAll(name, {{" ", "%20"}, {"#", "%23"}, {"?", "%3F"}, {"%", "%25"}});
        if (request.path != "/owner/repo/resolve/" + commit + "/" + escaped) continue;
        if (request.offset == 0) return Response(200, bytes);
        return Response(206, bytes.substr(request.offset),
                        absl::StrFormat("Content-Range: bytes %d-%d/%d\r\n", request.offset,
                                        bytes.size() - 1, bytes.size()));
      }
    }
    return Response(404, "");
  }

  std::string Describe(const std::string& revision) const {
    const std::string commit = refs.contains(revision) ? refs.at(revision) : revision;
    if (!commits.contains(commit)) return Response(404, "");
    nlohmann::json info = {{"sha", commit}};
    for (const auto& [name, bytes] : commits.at(commit)) {
      info["siblings"].push_back({{"rfilename", name}});
    }
    return Response(200, info.dump());
  }

  std::string List(const Files& files, const std::string& path) const {
    const size_t query = path.find("?cursor=");
    size_t next = query == std::string::npos ? 0 : std::stoul(path.substr(query + 8));
    nlohmann::json page;
    for (; next < files.size() && page.size() < 2; ++next) {
      const auto& [name, bytes] = *std::next(files.begin(), static_cast<int>(next));
      page.push_back({{"type", "file"}, {"path", name}, {"size", 2}, {"oid", kGitHashOfBraces}});
      if (bytes != "{}") page.back()["lfs"] = {{"size", bytes.size()}, {"oid", Sha256(bytes)}};
    }
    const std::string link = absl::StrFormat("Link: <%s%s?cursor=%d>; rel=\"next\"\r\n", pages_url,
                                             path.substr(0, query), next);
    return Response(200, page.dump(), next < files.size() ? link : "");
  }

  std::map<std::string, Files> commits;
  std::map<std::string, std::string> refs;  // Each as it is spelled in a URL.
  std::string pages_url;                    // Where further pages are; empty for the same server.
};

}  // namespace isofuse::testing
