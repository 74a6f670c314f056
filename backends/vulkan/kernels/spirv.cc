#include "backends/vulkan/kernels/spirv.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

namespace isofuse::vulkan {
namespace {

// Numbers from the SPIR-V specification.
enum Opcode : uint32_t {
  kOpExtension = 10,
  kOpExtInst = 12,
  kOpCapability = 17,
  kOpTypeInt = 21,
  kOpTypeFloat = 22,
  kOpConstant = 43,
  kOpDecorate = 71,
  kOpTypeMatrixKhr = 4456,
  kOpMatrixMulAddKhr = 4459,
  kOpTypeMatrixNv = 5358,
  kOpMatrixMulAddNv = 5361,
};

// FAdd, FSub, FMul, FDiv and VectorTimesScalar.
constexpr std::array<uint32_t, 5> kArithmetic = {129, 131, 133, 136, 142};
constexpr uint32_t kExtInstFma = 50;
constexpr uint32_t kNoContraction = 42;
constexpr uint32_t kMatricesNv = 5357;
constexpr uint32_t kMatricesKhr = 6022;
constexpr size_t kHeaderWords = 5;
constexpr size_t kBoundWord = 3;

enum MatrixUse : uint32_t { kUseLeft, kUseRight, kUseSums };

using Words = std::vector<uint32_t>;

void AppendInstruction(Words& words, uint32_t opcode, const Words& operands) {
  words.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | opcode);
  words.insert(words.end(), operands.begin(), operands.end());
}

class Translator {
 public:
  explicit Translator(std::span<const uint32_t> header) : words_(header.begin(), header.end()) {}

  void Add(uint32_t opcode, Words operands) {
    if (std::ranges::count(kArithmetic, opcode) > 0 ||
        (opcode == kOpExtInst && operands[3] == kExtInstFma)) {
      AppendInstruction(decorations_, kOpDecorate, {operands[1], kNoContraction});
    }
    if (opcode == kOpDecorate) decorations_at_ = words_.size();
    if (opcode == kOpTypeInt && operands[1] == 32) int_type_ = operands[0];
    if (opcode == kOpTypeFloat && operands[1] == 32) float_type_ = operands[0];
    if (opcode == kOpCapability && operands[0] == kMatricesNv) operands[0] = kMatricesKhr;
    if (opcode == kOpExtension) RenameExtension(operands);
    if (opcode == kOpMatrixMulAddNv) opcode = kOpMatrixMulAddKhr;
    if (opcode == kOpTypeMatrixNv) {
      opcode = kOpTypeMatrixKhr;
      const bool square = operands[3] == operands[4];
      operands.push_back(Constant(operands[1] == float_type_ ? kUseSums
                                  : square                   ? kUseLeft
                                                             : kUseRight));
    }
    AppendInstruction(words_, opcode, operands);
  }

  Words Finish() && {
    words_.insert(words_.begin() + decorations_at_, decorations_.begin(), decorations_.end());
    return std::move(words_);
  }

 private:
  // Both names take seven words.
  static void RenameExtension(Words& name) {
    constexpr char kKhr[] = "SPV_KHR_cooperative_matrix";
    if (std::string_view(reinterpret_cast<char*>(name.data())) != "SPV_NV_cooperative_matrix")
      return;
    std::memcpy(name.data(), kKhr, sizeof(kKhr));
  }

  uint32_t Constant(uint32_t value) {
    const uint32_t id = words_[kBoundWord]++;
    AppendInstruction(words_, kOpConstant, {int_type_, id, value});
    return id;
  }

  Words words_;
  Words decorations_;
  size_t decorations_at_ = 0;
  uint32_t int_type_ = 0;
  uint32_t float_type_ = 0;
};

}  // namespace

std::vector<uint32_t> ForDriver(std::span<const uint32_t> spirv) {
  Translator translator(spirv.first(kHeaderWords));
  for (size_t at = kHeaderWords; at < spirv.size(); at += spirv[at] >> 16) {
    const auto operands = spirv.subspan(at + 1, (spirv[at] >> 16) - 1);
    translator.Add(spirv[at] & 0xffff, {operands.begin(), operands.end()});
  }
  return std::move(translator).Finish();
}

}  // namespace isofuse::vulkan
