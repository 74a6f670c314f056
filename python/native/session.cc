#include "python/native/reply.h"
#include "python/native/results.h"

namespace isofuse::python {
namespace {

using SharedSession = Guarded<Session>;

SharedSession StartSession(const Model& model, const std::string& scope) {
  return {Must(WithoutGil([&] { return model.StartSession({scope}); }))};
}

SharedSession RestoreSession(const Model& model, const Path& path, const std::string& scope) {
  return {Must(WithoutGil([&] { return model.RestoreSession(path, {scope}); }))};
}

nb::object ScoreInSession(SharedSession& self, const Tokens& tokens) {
  const auto score = [&](Session& session, std::stop_token stop) {
    return session.Score(tokens, {.stop_token = std::move(stop)});
  };
  return ToArray(Logprobs(Must(self.CallLong(score))));
}

}  // namespace

void BindSession(nb::module_& module) {
  nb::class_<SharedSession>(module, "Session")
      .def_static("start", StartSession)
      .def_static("restore", RestoreSession)
      .def("tokens", [](SharedSession& self) { return self.Call(TokensOf<Session>); })
      .def("append",
           [](SharedSession& self, const Tokens& tokens) {
             self.Call([&](Session& session) { Must(session.Append(tokens)); });
           })
      .def("assign",
           [](SharedSession& self, const Tokens& tokens) {
             self.Call([&](Session& session) { Must(session.Assign(tokens)); });
           })
      .def("rewind",
           [](SharedSession& self, int length) {
             self.Call([&](Session& session) { Must(session.Rewind(length)); });
           })
      .def("prefill",
           [](SharedSession& self) { Must(self.CallLong(std::mem_fn(&Session::Prefill))); })
      .def("logits",
           [](SharedSession& self) {
             return ToArray(Must(self.CallLong(std::mem_fn(&Session::Logits))));
           })
      .def("score", ScoreInSession)
      .def("generate",
           [](SharedSession& self, const nb::dict& keywords) {
             return SharedReply::Start(self, keywords, std::mem_fn(&Session::Generate));
           })
      .def("fork",
           [](SharedSession& self) {
             return SharedSession{Must(self.Call(std::mem_fn(&Session::Fork)))};
           })
      .def("save", [](SharedSession& self, const Path& path) {
        self.Call([&](const Session& session) { Must(session.Save(path)); });
      });
}

}  // namespace isofuse::python
