// Each op lists its fields once, in the order in which it declares them:
//
//   auto Fields(auto visit) const { return visit(x, Setting("cap", cap), Written(out)); }
//
// Its operands, its line in a dump and the identity of a cache all follow from that list. One that
// leaves a field out does not compile.
#pragma once

#include <cstdint>
#include <type_traits>

namespace isofuse {

enum class ValueId : int32_t {};
enum class WeightId : int32_t {};

namespace ops {

// A value that the op makes. Any other is one that it reads.
template <typename T>
struct Written {
  explicit Written(const T& value) : field(value) {}

  const T& field;
};

// A number, a flag or a choice.
template <typename T>
struct Setting {
  Setting(const char* called, const T& value) : name(called), field(value) {}

  const char* name;
  const T& field;
};

template <typename T>
const auto& Bare(const T& listed) {
  if constexpr (requires { listed.field; }) {
    return listed.field;
  } else {
    return listed;
  }
}

template <typename Owner>
void ForEachField(const Owner& owner, auto visit) {
  owner.Fields([&](const auto&... fields) {
    static_assert(
        requires { Owner{Bare(fields)...}; }, "the fields are out of order");
    static_assert(
        !requires {
          Owner{Bare(fields)..., {}};
        },
        "a field is not listed");
    (visit(fields), ...);
  });
}

struct CountFields {
  template <typename... Fields>
  std::integral_constant<int, sizeof...(Fields)> operator()(const Fields&... /*fields*/) const {
    return {};
  }
};

template <typename... Owners>
inline constexpr int kFieldsOf = (decltype(Owners().Fields(CountFields()))::value + ...);

}  // namespace ops
}  // namespace isofuse
