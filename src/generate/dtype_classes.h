// Sets of dtypes, as a statement names them.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "tensor/dtype.h"

namespace opdiff {

using DTypeSet = uint32_t;

constexpr DTypeSet set_of(std::initializer_list<DType> dtypes) {
  DTypeSet set = 0;
  for (const DType dtype : dtypes) set |= 1U << static_cast<int>(dtype);
  return set;
}

inline constexpr DTypeSet kFloats =
    set_of({DType::float16, DType::bfloat16, DType::float32, DType::float64});
inline constexpr DTypeSet kComplexes = set_of({DType::complex64, DType::complex128});
inline constexpr DTypeSet kInts =
    set_of({DType::int8, DType::int16, DType::int32, DType::int64, DType::uint8});
inline constexpr DTypeSet kBools = set_of({DType::boolean});
inline constexpr DTypeSet kAnyDType = (1U << kDTypes.size()) - 1;

// A class, a dtype, or a dtype's short name.
constexpr std::optional<DTypeSet> dtype_class(std::string_view name) {
  using enum DType;
  constexpr std::pair<std::string_view, DTypeSet> kClasses[] = {
      {"Float", kFloats},
      {"Complex", kComplexes},
      {"Int", kInts},
      {"Bool", kBools},
      {"Inexact", kFloats | kComplexes},
      {"Real", kFloats | kInts},
      {"Number", kFloats | kInts | kComplexes},
      {"Any", kAnyDType},
      {"b", kBools},
      {"u8", set_of({uint8})},
      {"i8", set_of({int8})},
      {"i16", set_of({int16})},
      {"i32", set_of({int32})},
      {"i64", set_of({int64})},
      {"f8", set_of({float8_e4m3fn})},
      {"bf16", set_of({bfloat16})},
      {"f16", set_of({float16})},
      {"f32", set_of({float32})},
      {"f64", set_of({float64})},
      {"c64", set_of({complex64})},
      {"c128", set_of({complex128})},
  };
  for (const auto& [known, set] : kClasses) {
    if (known == name) return set;
  }
  if (const auto dtype = dtype_named(name)) return set_of({*dtype});
  return std::nullopt;
}

// How often a dtype is drawn. Few kernels take those of weight 1.
constexpr int weight_of(DType dtype) {
  using enum DType;
  const DTypeSet own = set_of({dtype});
  if (dtype == float32) return 200;
  if (dtype == float64) return 100;
  if (own & set_of({float16, bfloat16, int32, int64})) return 40;
  return own & (kInts | kComplexes | kBools) ? 20 : 1;
}

}  // namespace opdiff
