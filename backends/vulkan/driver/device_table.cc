#include "backends/vulkan/driver/device_table.h"

#include <algorithm>
#include <array>

namespace isofuse::vulkan {
namespace {

struct TableRow {
  const char* name;
  bool tested;
  bool (*matches)(const DeviceFacts&);
  void (*adjust)(Settings&) = [](Settings& /*settings*/) {};
};

void SetSubgroups(Settings& settings, int size) {
  settings.product_subgroup = settings.attention_subgroup = size;
  settings.softmax_subgroup = settings.im2col_subgroup = settings.row_subgroup = size;
}

constexpr auto kTable = std::to_array<TableRow>({
    // Compiling a pipeline costs more here than unrolling it saves.
    {"software", true, [](const DeviceFacts& d) { return d.kind == DeviceKind::kSoftware; },
     [](Settings& s) {
       s.unroll = 0;
       s.batch_tokens = s.walked_tokens = 4;
       s.walked_teams = 2;
       s.few_tokens = s.prefill_groups = 1;
       s.integer_matrices = 0;
     }},
    {"NVIDIA", true, [](const DeviceFacts& d) { return d.vendor == kNvidia; }},
    {"AMD RDNA1 and RDNA2", false,
     [](const DeviceFacts& d) {
       return d.vendor == kAmd && d.min_subgroup == 32 && d.max_subgroup == 64 && !d.mixed_sign_dot;
     },
     [](Settings& s) {
       SetSubgroups(s, 32);
       s.softmax_subgroup = s.im2col_subgroup = 64;
     }},
    {"Intel", false, [](const DeviceFacts& d) { return d.vendor == kIntel; },
     [](Settings& s) { s.add_rms_norm = 0; }},
    {"any other device", false, [](const DeviceFacts& /*d*/) { return true; }},
});

// About half a second of a slow device of its kind; desktop watchdogs allow two.
int SubmissionGflop(const DeviceFacts& device) {
  if (device.kind != DeviceKind::kDiscrete) return 32;
  return device.matrices ? 2048 : 256;
}

}  // namespace

TableChoice ConsultTable(const DeviceFacts& device) {
  Settings settings = {.matrices = device.matrices,
                       .integer_dots = device.integer_dots,
                       .integer_matrices = device.integer_shape.has_value(),
                       .mapped = device.unified_memory,
                       .submission_gflop = SubmissionGflop(device)};
  SetSubgroups(settings, device.subgroup);
  const TableRow& row =
      *std::ranges::find_if(kTable, [&](const TableRow& each) { return each.matches(device); });
  row.adjust(settings);
  if (!IntegerMatricesFit(device, settings)) settings.integer_matrices = 0;
  return {row.name, row.tested, settings};
}

}  // namespace isofuse::vulkan
