#include "backends/vulkan/kernels/spirv.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <set>
#include <string_view>
#include <utility>

namespace isofuse::vulkan {
namespace {

// Numbers from the SPIR-V specification.
enum Opcode : uint32_t {
  kOpExtension = 10,
  kOpExtInst = 12,
  kOpExecutionMode = 16,
  kOpCapability = 17,
  kOpTypeInt = 21,
  kOpConstantTrue = 41,
  kOpConstant = 43,
  kOpDecorate = 71,
  kOpIMul = 132,
  kOpSDot = 4450,
  kOpTypeMatrixKhr = 4456,
  kOpMatrixLoadKhr = 4457,
  kOpMatrixStoreKhr = 4458,
  kOpMatrixMulAddKhr = 4459,
  kOpTypeMatrixNv = 5358,
  kOpMatrixLoadNv = 5359,
  kOpMatrixStoreNv = 5360,
  kOpMatrixMulAddNv = 5361,
};

// FAdd, FSub, FMul, FDiv and VectorTimesScalar.
constexpr std::array<uint32_t, 5> kArithmetic = {129, 131, 133, 136, 142};
// FunctionCall and Load, from which an unoptimised shader has its operands.
constexpr std::array<uint32_t, 2> kOperandMakers = {57, 61};
constexpr std::array<uint32_t, 2> kDotCapabilities = {6018, 6019};
constexpr uint32_t kExtInstFma = 50;
constexpr uint32_t kNoContraction = 42;
constexpr uint32_t kMatricesNv = 5357;
constexpr uint32_t kMatricesKhr = 6022;
constexpr uint32_t kAllSigned = 15;
constexpr size_t kHeaderWords = 5;
constexpr size_t kBoundWord = 3;

enum MatrixUse : uint32_t { kUseLeft, kUseRight, kUseSums };

struct FloatControl {
  bool FloatControls::*wanted;
  uint32_t capability;
  uint32_t mode;
};

constexpr std::array kFloatControls = {FloatControl{&FloatControls::subnormals, 4464, 4459},
                                       FloatControl{&FloatControls::special_numbers, 4466, 4461},
                                       FloatControl{&FloatControls::nearest_even, 4467, 4462}};

using Words = std::vector<uint32_t>;

struct Instruction {
  std::string_view text() const { return reinterpret_cast<const char*>(operands.data()); }

  uint32_t opcode;
  Words operands;
};

using Instructions = std::vector<Instruction>;

Instructions::iterator First(Instructions& code, uint32_t opcode) {
  return std::ranges::find(code, opcode, &Instruction::opcode);
}

void ForbidContraction(Instructions& code) {
  Instructions decorations;
  for (const auto& [opcode, operands] : code) {
    if (std::ranges::count(kArithmetic, opcode) > 0 ||
        (opcode == kOpExtInst && operands[3] == kExtInstFma)) {
      decorations.push_back({kOpDecorate, {operands[1], kNoContraction}});
    }
  }
  code.insert(First(code, kOpDecorate), decorations.begin(), decorations.end());
}

void ControlFloats(Instructions& code, FloatControls controls) {
  for (const auto& [wanted, capability, mode] : kFloatControls) {
    if (!(controls.*wanted)) continue;
    const auto modes = First(code, kOpExecutionMode);
    code.insert(modes, {kOpExecutionMode, {modes->operands[0], mode, 32}});
    code.insert(code.begin(), {kOpCapability, {capability}});
  }
}

void RemoveDots(Instructions& code) {
  std::erase_if(code, [](const Instruction& each) {
    if (each.opcode == kOpExtension) return each.text() == "SPV_KHR_integer_dot_product";
    return each.opcode == kOpCapability &&
           std::ranges::count(kDotCapabilities, each.operands[0]) > 0;
  });
  for (auto& [opcode, operands] : code) {
    if (opcode != kOpSDot) continue;
    opcode = kOpIMul;
    operands.pop_back();
  }
}

class MatrixTranslator {
 public:
  // Khronos's types say which operand they are for, and that shows only where they are multiplied.
  MatrixTranslator(const Instructions& code, uint32_t& bound) : numbers_(bound) {
    bound += 3;
    std::map<uint32_t, uint32_t> types;
    for (const auto& [opcode, operands] : code) {
      if (opcode == kOpTypeInt) integer_types_.insert(operands[0]);
      if (opcode == kOpConstantTrue) true_ = operands[1];
      if (opcode == kOpTypeMatrixNv) {
        uses_[operands[0]] = kUseSums;
        if (integer_types_.contains(operands[1])) integer_types_.insert(operands[0]);
      } else if (std::ranges::count(kOperandMakers, opcode) > 0) {
        types[operands[1]] = operands[0];
      }
      if (opcode != kOpMatrixMulAddNv) continue;
      uses_[types.at(operands[2])] = kUseLeft;
      uses_[types.at(operands[3])] = kUseRight;
    }
  }

  // The constants 0, 1 and 2, which stand for uses and for layouts.
  Instructions Numbers(uint32_t type) const {
    Instructions numbers;
    for (uint32_t i = 0; i < 3; ++i) numbers.push_back({kOpConstant, {type, numbers_ + i, i}});
    return numbers;
  }

  void Translate(Instruction& instruction) const {
    auto& [opcode, operands] = instruction;
    if (opcode == kOpCapability && operands[0] == kMatricesNv) operands[0] = kMatricesKhr;
    if (opcode == kOpExtension && instruction.text() == "SPV_NV_cooperative_matrix") {
      constexpr char kKhr[] = "SPV_KHR_cooperative_matrix";  // It takes as many words.
      std::memcpy(operands.data(), kKhr, sizeof(kKhr));
    } else if (opcode == kOpTypeMatrixNv) {
      opcode = kOpTypeMatrixKhr;
      operands.push_back(numbers_ + uses_.at(operands[0]));
    } else if (opcode == kOpMatrixMulAddNv) {
      opcode = kOpMatrixMulAddKhr;
      if (integer_types_.contains(operands[0])) operands.push_back(kAllSigned);
    } else if (opcode == kOpMatrixLoadNv || opcode == kOpMatrixStoreNv) {
      // A stride and whether it is by columns become a layout and a stride.
      uint32_t* stride = &operands[opcode == kOpMatrixLoadNv ? 3 : 2];
      stride[1] = std::exchange(stride[0], numbers_ + (stride[1] == true_ ? 1 : 0));
      opcode = opcode == kOpMatrixLoadNv ? kOpMatrixLoadKhr : kOpMatrixStoreKhr;
    }
  }

 private:
  uint32_t numbers_;
  uint32_t true_ = 0;
  std::set<uint32_t> integer_types_;
  std::map<uint32_t, MatrixUse> uses_;
};

void TranslateMatrices(Instructions& code, uint32_t& bound) {
  if (First(code, kOpTypeMatrixNv) == code.end()) return;
  const MatrixTranslator translator(code, bound);
  const auto word = std::ranges::find_if(code, [](const Instruction& each) {
    return each.opcode == kOpTypeInt && each.operands[1] == 32;
  });
  const Instructions numbers = translator.Numbers(word->operands[0]);
  code.insert(word + 1, numbers.begin(), numbers.end());
  for (Instruction& instruction : code) translator.Translate(instruction);
}

}  // namespace

std::vector<uint32_t> ForDriver(std::span<const uint32_t> spirv, FloatControls controls,
                                bool integer_dots) {
  Words words(spirv.begin(), spirv.begin() + kHeaderWords);
  Instructions code;
  for (size_t at = kHeaderWords; at < spirv.size(); at += spirv[at] >> 16) {
    const auto operands = spirv.subspan(at + 1, (spirv[at] >> 16) - 1);
    code.push_back({spirv[at] & 0xffff, {operands.begin(), operands.end()}});
  }
  ForbidContraction(code);
  ControlFloats(code, controls);
  if (!integer_dots) RemoveDots(code);
  TranslateMatrices(code, words[kBoundWord]);
  for (const auto& [opcode, operands] : code) {
    words.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | opcode);
    words.insert(words.end(), operands.begin(), operands.end());
  }
  return words;
}

}  // namespace isofuse::vulkan
