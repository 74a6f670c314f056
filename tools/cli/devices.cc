#include "tools/cli/commands.h"
#include "tools/common/console.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {

void RunDevices(const Arguments& arguments) {
  std::vector<std::vector<std::string>> rows = {{"back end", "device", "name", "memory", ""}};
  std::vector<Json> available;
  Json::Fields unavailable;
  std::string notes;
  for (const std::string& backend : Backends()) {
    const Result<std::vector<Device>> devices = Devices(backend);
    if (!devices) {
      unavailable.emplace_back(backend, devices.error().message());
      notes += backend + " is unavailable: " + devices.error().message() + "\n";
      continue;
    }
    for (const Device& device : *devices) {
      rows.push_back({backend, std::to_string(device.index), device.name,
                      Bytes(device.memory_bytes), device.details});
      available.push_back(Json::Object({{"backend", backend},
                                        {"index", device.index},
                                        {"name", device.name},
                                        {"memory_bytes", device.memory_bytes},
                                        {"details", device.details}}));
    }
  }
  if (!arguments.json) return Print(Table(rows, "lrlrl") + notes);
  Print(Json::Object(
            {{"devices", Json::Array(available)}, {"unavailable", Json::Object(unavailable)}})
            .Line());
}

}  // namespace isofuse::tools::cli
