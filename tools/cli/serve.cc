#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/cli/interruption.h"
#include "tools/cli/models.h"
#include "tools/common/failure.h"
#include "tools/server/server.h"

namespace isofuse::tools::cli {
namespace {

server::AnyModel LoadEitherKind(Arguments arguments) {
  arguments.model = LocateModel(arguments);
  try {
    return LoadModel(arguments);
  } catch (const Failure&) {
    const Result<Inspection> inspection = Inspect(arguments.model, arguments.load);
    if (!inspection || inspection->info.architecture != "whisper") throw;
  }
  return LoadSpeechModel(arguments);
}

// Clients are not told where the model's files are.
std::string PublicName(const std::string& model) {
  if (model.starts_with("hf:")) return model.substr(3);
  const std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename();
}

}  // namespace

void RunServe(const Arguments& arguments) {
  server::Options options = arguments.server;
  options.chat_template = ReadOptionalText(arguments.chat.template_file);
  const server::Server server(options);
  const server::AnyModel model = LoadEitherKind(arguments);
  const Interruption interruption({SIGINT, SIGTERM});
  server.Run(model, PublicName(arguments.model), interruption.token());
}

}  // namespace isofuse::tools::cli
