// A case is data: one call, with its tensors described and not yet filled.
#pragma once

#include <array>
#include <complex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tensor/tensor.h"

namespace opdiff {

struct TensorSpec {
  DType dtype = DType::float32;
  Shape shape;
  Shape strides;      // empty for a contiguous tensor
  std::string place;  // such as "cpu" or "gpu:1"; empty for the run's device
  bool stop_gradient = false;
  int64_t offset = 0;  // elements of the buffer before the view
  // The least and the greatest value, which outrank the record's domain.
  std::optional<std::array<double, 2>> range;

  bool operator==(const TensorSpec&) const = default;
};

struct Value;

struct None {
  bool operator==(const None&) const = default;
};
struct Ellipsis {
  bool operator==(const Ellipsis&) const = default;
};
// An integer outside int64.
struct BigInteger {
  std::string digits;
  bool operator==(const BigInteger&) const = default;
};
// An index into Case::tensors.
struct TensorRef {
  size_t index;
  bool operator==(const TensorRef&) const = default;
};
struct Sequence {
  enum Kind : uint8_t { list, tuple, slice } kind;
  std::vector<Value> items;
};
// Dtype(float32), VarType(float32), type(numpy.float32) or MemoryFormat(channels_last).
struct TypeName {
  enum Kind : uint8_t { dtype, var_type, python_class, memory_format } kind;
  std::string name;
  bool operator==(const TypeName&) const = default;
};
struct Place {
  std::string name;
  bool operator==(const Place&) const = default;
};

struct Value {
  std::variant<None, Ellipsis, bool, int64_t, BigInteger, double, std::complex<double>, std::string,
               TensorRef, Sequence, TypeName, Place>
      data;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&data);
  }
  template <class T>
  T* as() {
    return std::get_if<T>(&data);
  }
};

struct Argument {
  std::string keyword;  // empty for a positional one
  Value value;
};

struct Autocast {
  DType dtype;
  bool pure = false;  // Paddle's level O2
  bool operator==(const Autocast&) const = default;
};

struct Case {
  std::string api;
  std::vector<Argument> arguments;
  std::vector<TensorSpec> tensors;  // in the order of the text
  // For a table's row, its cells (table/row.h). The arguments are then its slots, not yet bound.
  std::string row;
  std::optional<Autocast> autocast;
};

// Calls visit(value) for `value` and everything inside it. V is Value or const Value.
template <class V, class Visit>
void for_each_value(V& value, const Visit& visit) {
  visit(value);
  if (auto* sequence = value.template as<Sequence>()) {
    for (auto& item : sequence->items) for_each_value(item, visit);
  }
}

// For each tensor, the index of the argument that holds it.
std::vector<size_t> tensor_arguments(const Case& call);
// Elements of the buffer behind the tensor's view, from the view's first on.
int64_t storage_size(const TensorSpec& tensor);
// Elements in all of the case's tensors. A double, because the sum may overflow.
double input_elements(const Case& call);

}  // namespace opdiff
