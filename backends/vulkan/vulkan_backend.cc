#include "backends/vulkan/vulkan_backend.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/vulkan/context.h"
#include "backends/vulkan/driver/device_table.h"
#include "backends/vulkan/lowering/support.h"
#include "backends/vulkan/measurements.h"
#include "backends/vulkan/portable_check.h"
#include "backends/vulkan/program.h"

namespace isofuse::vulkan {
namespace {

std::string Joined(const std::string& earlier, const std::string& later) {
  return absl::StrCat(earlier, earlier.empty() || later.empty() ? "" : ",", later);
}

// Those of the environment, then the caller's.
std::string OverridesWith(const std::string& own) {
  const char* environment = std::getenv("ISOFUSE_VULKAN");
  return Joined(environment != nullptr ? environment : "", own);
}

std::string Subgroups(const Settings& settings) {
  std::string text = absl::StrCat("subgroups of ", settings.product_subgroup);
  for (const auto& [name, size] : {std::pair("attention", settings.attention_subgroup),
                                   {"softmax", settings.softmax_subgroup},
                                   {"im2col", settings.im2col_subgroup},
                                   {"rows", settings.row_subgroup}}) {
    if (size != settings.product_subgroup) absl::StrAppend(&text, " (", size, " for ", name, ")");
  }
  return text;
}

std::string ShadersOf(const DeviceFacts& facts, const Settings& settings) {
  if (settings.matrices) return "cooperative matrices";
  if (!settings.integer_matrices) return "portable shaders";
  const auto [rows, tokens, depth] = *facts.integer_shape;
  return absl::StrCat("portable shaders with integer matrices of ", rows, " x ", tokens, " x ",
                      depth);
}

DeviceDescription DescribeDevice(const DeviceFacts& facts, int index,
                                 const std::string& overrides) {
  const TableChoice table = ConsultTable(facts);
  Settings settings = table.settings;
  const absl::Status valid = Override(overrides, facts, settings);
  std::string details =
      absl::StrCat(ShadersOf(facts, settings), ", ", Subgroups(settings),
                   settings.add_rms_norm ? "" : ", no add_rms_norm fusion",
                   ", by the table's row for ", table.row, table.tested ? "" : " (never tested)");
  if (!overrides.empty()) absl::StrAppend(&details, " and the overrides ", overrides);
  return {.backend = "vulkan",
          .index = index,
          .name = facts.name,
          .memory_bytes = facts.memory_bytes,
          .details = absl::StrCat(valid.ok() ? details : valid.message(), "; ", facts.driver),
          .software = facts.kind == DeviceKind::kSoftware,
          .arithmetic = absl::StrCat(facts.driver, settings.matrices ? ", matrices" : ""),
          .unified_memory = facts.unified_memory};
}

// Back ends share an open device and its pipelines while any of them lives. A GPU runs separately
// opened devices in turns of milliseconds, which is far longer than a small model's step.
absl::Status ShareDevice(const Api& api, const PhysicalDevice& physical, Context& context) {
  struct Shared {
    std::weak_ptr<Device> device;
    std::weak_ptr<Pipelines> pipelines;
  };
  using Key = std::tuple<const Api*, VkPhysicalDevice, std::string>;
  static std::mutex mutex;
  static auto* const open = new std::map<Key, Shared>;

  StartupCache cache = context.settings.cache ? StartupCache::For(physical) : StartupCache{};
  const std::lock_guard lock(mutex);
  Shared& shared = (*open)[{&api, physical.handle, cache.path}];
  context.device = shared.device.lock();
  context.pipelines = context.device ? shared.pipelines.lock() : nullptr;
  if (context.pipelines && !context.device->lost()) return absl::OkStatus();
  context.pipelines = nullptr;
  ASSIGN_OR_RETURN(context.device, Device::Open(api, physical));
  ASSIGN_OR_RETURN(context.pipelines, Pipelines::Create(*context.device, std::move(cache)));
  shared = {context.device, context.pipelines};
  return absl::OkStatus();
}

absl::Status Settle(const DeviceFacts& facts, Context& context) {
  context.settings = ConsultTable(facts).settings;
  return Override(context.overrides, facts, context.settings);
}

// Does without matrices that do not work as the shaders need. Returns remarks on those.
absl::StatusOr<std::string> CheckMatrices(DeviceFacts& facts, Context& context) {
  std::string remarks;
  if (context.settings.matrices) {
    ASSIGN_OR_RETURN(facts.matrices, HasExpectedMatrixLayout(context));
    if (facts.matrices) return remarks;
    remarks += "; its cooperative matrices are laid out otherwise than the shaders need";
    RETURN_IF_ERROR(Settle(facts, context));
  }
  if (!context.settings.integer_matrices) return remarks;
  ASSIGN_OR_RETURN(const bool agree, IntegerMatricesAgree(context));
  if (agree) return remarks;
  context.overrides = Joined(context.overrides, "integer_matrices=off");
  RETURN_IF_ERROR(Settle(facts, context));
  return remarks + "; its integer matrices give wrong products";
}

class VulkanBackend final : public Backend {
 public:
  VulkanBackend(Context context, DeviceDescription device)
      : context_(std::move(context)), device_(std::move(device)) {}

  const DeviceDescription& device() const override { return device_; }

  absl::Status Supports(const Graph& graph, const Op& op) const override {
    return CheckSupport(graph, op, context_.settings);
  }

  absl::StatusOr<Footprint> Measure(const Plan& plan) const override {
    return MeasureProgram(plan, context_);
  }

  absl::StatusOr<Footprint> FreeMemory() const override {
    const auto [device, host] = UnusedBytes(context_.device->api(), context_.device->physical());
    return Footprint{device - std::min(device, kDriverReserve), host};
  }

  absl::StatusOr<std::unique_ptr<Program>> Compile(const Plan& plan) override {
    for (const Op& op : plan.graph.ops) RETURN_IF_ERROR(Supports(plan.graph, op));
    return MakeProgram(plan, context_);
  }

  absl::StatusOr<double> MeasureBandwidth() override { return MeasureReadRate(context_); }

 private:
  const Context context_;
  const DeviceDescription device_;
};

}  // namespace

absl::StatusOr<std::vector<DeviceDescription>> ListDevices() {
  RETURN_IF_ERROR(LoadApi().status());
  ASSIGN_OR_RETURN(const std::vector<PhysicalDevice> found, FindDevices(*LoadApi()));
  std::vector<DeviceDescription> devices;
  for (const PhysicalDevice& device : found) {
    devices.push_back(
        DescribeDevice(device.facts, static_cast<int>(devices.size()), OverridesWith("")));
  }
  return devices;
}

absl::StatusOr<std::unique_ptr<Backend>> Open(const BackendOptions& options) {
  RETURN_IF_ERROR(LoadApi().status());
  return OpenWith(*LoadApi(), options);
}

absl::StatusOr<std::unique_ptr<Backend>> OpenWith(const Api& api, const BackendOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<PhysicalDevice> found, FindDevices(api));
  if (options.device >= std::ssize(found)) return absl::UnavailableError("the device is gone");
  const PhysicalDevice& physical = found[options.device];
  DeviceFacts facts = physical.facts;
  Context context = {.overrides = OverridesWith(options.settings), .hooks = options.hooks};
  if (options.portable && facts.matrices)
    context.overrides = Joined("matrices=off", context.overrides);
  RETURN_IF_ERROR(Settle(facts, context));
  if (options.portable && context.settings.matrices)
    return absl::InvalidArgumentError("matrices=on is not portable");
  RETURN_IF_ERROR(ShareDevice(api, physical, context));
  ASSIGN_OR_RETURN(const std::string remarks, CheckMatrices(facts, context));
  DeviceDescription description = DescribeDevice(facts, options.device, context.overrides);
  description.details += remarks;
  if (!context.settings.matrices) {
    ASSIGN_OR_RETURN(const std::string other, FindOtherArithmetic(context));
    description.agrees_with_cpu = other.empty();
    const std::string fault =
        absl::StrCat("is not portable: ", other, " gives other bits than on the CPU");
    if (!other.empty() && options.portable)
      return absl::UnimplementedError(facts.name + " " + fault);
    if (!other.empty()) description.details += "; it " + fault;
  }
  return std::make_unique<VulkanBackend>(std::move(context), std::move(description));
}

}  // namespace isofuse::vulkan
