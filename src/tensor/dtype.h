#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace opdiff {

enum class DType : uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float8_e4m3fn,
  float8_e5m2,
  float8_e8m0fnu,
  float16,
  bfloat16,
  float32,
  float64,
  complex32,
  complex64,
  complex128,
};

enum class Category : uint8_t { boolean, integer, real, complex };

struct DTypeInfo {
  std::string_view name;
  int bytes;
  Category category;
  DType part;           // of a complex number; otherwise the dtype itself
  uint8_t dlpack_code;  // DLDataTypeCode
  double lowest;
  double highest;          // for 64-bit integers, the largest double that fits
  double epsilon;          // the gap above 1
  double smallest_normal;  // 0 for integers, like epsilon
};

// clang-format off
inline constexpr std::array<DTypeInfo, 19> kDTypes = {{
    {"bool",           1,  Category::boolean, DType::boolean,        6,  0, 1},
    {"int8",           1,  Category::integer, DType::int8,           0,  -128, 127},
    {"int16",          2,  Category::integer, DType::int16,          0,  -32768, 32767},
    {"int32",          4,  Category::integer, DType::int32,          0,  -0x1p31, 0x1p31 - 1},
    {"int64",          8,  Category::integer, DType::int64,          0,  -0x1p63, 0x1p63 - 1024},
    {"uint8",          1,  Category::integer, DType::uint8,          1,  0, 255},
    {"uint16",         2,  Category::integer, DType::uint16,         1,  0, 65535},
    {"uint32",         4,  Category::integer, DType::uint32,         1,  0, 0x1p32 - 1},
    {"uint64",         8,  Category::integer, DType::uint64,         1,  0, 0x1p64 - 2048},
    {"float8_e4m3fn",  1,  Category::real,    DType::float8_e4m3fn,  10, -448, 448, 0x1p-3, 0x1p-6},
    {"float8_e5m2",    1,  Category::real,    DType::float8_e5m2,    12, -57344, 57344, 0x1p-2, 0x1p-14},
    {"float8_e8m0fnu", 1,  Category::real,    DType::float8_e8m0fnu, 14, 0x1p-127, 0x1p127, 1, 0x1p-127},
    {"float16",        2,  Category::real,    DType::float16,        2,  -65504, 65504, 0x1p-10, 0x1p-14},
    {"bfloat16",       2,  Category::real,    DType::bfloat16,       4,  -0x1.fep127, 0x1.fep127, 0x1p-7, 0x1p-126},
    {"float32",        4,  Category::real,    DType::float32,        2,  -0x1.fffffep127, 0x1.fffffep127, 0x1p-23, 0x1p-126},
    {"float64",        8,  Category::real,    DType::float64,        2,  -0x1.fffffffffffffp1023, 0x1.fffffffffffffp1023, 0x1p-52, 0x1p-1022},
    {"complex32",      4,  Category::complex, DType::float16,        5,  -65504, 65504, 0x1p-10, 0x1p-14},
    {"complex64",      8,  Category::complex, DType::float32,        5,  -0x1.fffffep127, 0x1.fffffep127, 0x1p-23, 0x1p-126},
    {"complex128",     16, Category::complex, DType::float64,        5,  -0x1.fffffffffffffp1023, 0x1.fffffffffffffp1023, 0x1p-52, 0x1p-1022},
}};
// clang-format on

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr int size_of(DType dtype) { return info(dtype).bytes; }
constexpr bool is_complex(DType dtype) { return info(dtype).category == Category::complex; }
// Real floating-point or complex.
constexpr bool is_inexact(DType dtype) { return info(dtype).category >= Category::real; }
// Numbers in an element: 2 for complex, else 1.
constexpr int parts_of(DType dtype) { return is_complex(dtype) ? 2 : 1; }
// Neither framework differentiates the 8-bit floats.
constexpr bool has_autograd(DType dtype) { return is_inexact(dtype) && size_of(dtype) > 1; }

// float64 or complex128 for inexact dtypes; the others stay.
constexpr DType widened(DType dtype) {
  return is_complex(dtype) ? DType::complex128 : is_inexact(dtype) ? DType::float64 : dtype;
}

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace opdiff
