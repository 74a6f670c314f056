#include "tools/server/server.h"

#include <ctime>
#include <map>

#include "absl/strings/str_format.h"
#include "tools/common/text.h"
#include "tools/server/api_error.h"
#include "tools/server/call.h"

namespace isofuse::tools::server {
namespace {

// Each may hold hours of samples.
constexpr int kMaxParallelRecordings = 8;
constexpr std::string_view kOneModel = "/v1/models/";

class Router {
 public:
  Router(const AnyModel& model, const std::string& name, const Gate& gate, const Options& options)
      : model_(model),
        name_(name),
        gate_(gate),
        options_(options),
        admission_(std::holds_alternative<Model>(model)
                       ? options.parallel
                       : std::min(options.parallel, kMaxParallelRecordings),
                   options.queue) {}

  void Answer(Exchange& exchange) {
    gate_.CheckSource(exchange);
    const std::string method = exchange.method();
    if (method == "OPTIONS")
      return exchange.Respond(200, "text/plain", "");  // A browser's preflight.
    const std::string route = RouteOf(&exchange);
    const std::string scope = route == "/health" ? "" : gate_.Identify(exchange);
    const bool runs = runners_.contains(route);
    if (!runs && !pages_.contains(route)) {
      throw ApiError(404, "there is no endpoint " + Quoted(exchange.path()), "unknown_url");
    }
    if (runs ? method != "POST" : method != "GET" && method != "HEAD") {
      exchange.SetHeader("Allow", runs ? "POST" : "GET, HEAD");
      throw ApiError(405, route + (runs ? " takes POST" : " takes GET"));
    }
    if (!runs) return pages_.at(route)(exchange);
    Admission::Ticket ticket(admission_);
    Call call = {exchange, ticket, metrics_, name_, scope};
    runners_.at(route)(call);
  }

  // Nothing that a client wrote is logged.
  void Report(const Exchange* exchange, int status, double seconds) {
    const std::string route = RouteOf(exchange);
    metrics_.CountRequest(route, status);
    if (status == 200 && !runners_.contains(route)) return;
    Note(absl::StrFormat("%s %d %.2f s", route, status, seconds));
  }

 private:
  std::string RouteOf(const Exchange* exchange) const {
    const std::string path = exchange != nullptr ? exchange->path() : "";
    if (path.starts_with(kOneModel)) return std::string(kOneModel);
    return runners_.contains(path) || pages_.contains(path) ? path : "other";
  }

  template <typename Kind>
  const Kind& ModelFor(const char* task) const {
    if (const auto* model = std::get_if<Kind>(&model_)) return *model;
    throw Failure(name_ + " cannot " + task);
  }
  const Model& writer() const {
    const auto& model = ModelFor<Model>("complete text");
    if (!model.info().generates) throw Failure(name_ + " cannot complete text");
    return model;
  }
  const SpeechModel& listener() const { return ModelFor<SpeechModel>("transcribe audio"); }

  Json Card() const {
    const int context = std::visit([](const auto& model) { return model.info().context; }, model_);
    return Json::Object({{"id", name_},
                         {"object", std::string("model")},
                         {"created", started_},
                         {"owned_by", std::string("isofuse")},
                         {"max_model_len", context}});
  }

  Json Cards() const {
    return Json::Object(
        {{"object", std::string("list")}, {"data", Json::Array(std::array{Card()})}});
  }

  std::string MetricsText() const {
    const auto statistics = [](const auto& model) { return model.statistics(); };
    return metrics_.Report(admission_.load(), std::visit(statistics, model_));
  }

  const AnyModel& model_;
  const std::string& name_;
  const Gate& gate_;
  const Options& options_;
  const std::time_t started_ = std::time(nullptr);
  Admission admission_;
  Metrics metrics_;

  const std::map<std::string, std::function<void(Call&)>> runners_ = {
      {"/v1/chat/completions",
       [this](Call& call) { CompleteChat(call, writer(), options_.chat_template); }},
      {"/v1/completions", [this](Call& call) { CompleteText(call, writer()); }},
      {"/v1/embeddings", [this](Call& call) { Embed(call, ModelFor<Model>("embed text")); }},
      {"/v1/rerank", [this](Call& call) { Rerank(call, ModelFor<Model>("rerank")); }},
      {"/v1/audio/transcriptions", [this](Call& call) { Transcribe(call, listener(), false); }},
      {"/v1/audio/translations", [this](Call& call) { Transcribe(call, listener(), true); }}};

  const std::map<std::string, std::function<void(Exchange&)>> pages_ = {
      {"/v1/models", [this](Exchange& to) { to.Respond(Cards()); }},
      {std::string(kOneModel), [this](Exchange& to) { to.Respond(Card()); }},
      {"/health",
       [](Exchange& to) {
         to.Respond(Json::Object({{"status", std::string("ok")}}));
       }},
      {"/metrics",
       [this](Exchange& to) { to.Respond(200, "text/plain; version=0.0.4", MetricsText()); }}};
};

}  // namespace

void Server::Run(const AnyModel& model, const std::string& name,
                 const std::stop_token& stop) const {
  // The first call reads every weight, which no request should wait for.
  if (const auto* writer = std::get_if<Model>(&model)) Must(writer->Fingerprint());
  Router router(model, name, gate_, options_);
  const Handler handler = {std::bind_front(&Router::Answer, &router),
                           std::bind_front(&Router::Report, &router)};
  listener_.Run(handler, options_.timeout, stop,
                [&] { Note("Serving " + name + " at " + listener_.url() + "/v1"); });
}

}  // namespace isofuse::tools::server
