#include "case/printer.h"

#include <fmt/format.h>

#include <cmath>

namespace opdiff {
namespace {

struct Printer {
  const Case& call;
  std::string out;

  void operator()(None) { out += "None"; }
  void operator()(Ellipsis) { out += "Ellipsis"; }
  void operator()(bool value) { out += value ? "True" : "False"; }
  void operator()(int64_t value) { out += fmt::format_int(value).c_str(); }
  void operator()(const BigInteger& value) { out += value.digits; }
  void operator()(double value) { out += float_text(value); }
  void operator()(const Place& place) { out += "Place(" + place.name + ")"; }

  void operator()(std::complex<double> value) {
    out += "complex(" + float_text(value.real()) + "," + float_text(value.imag()) + ")";
  }

  void operator()(const std::string& text) {
    out += '"';
    for (const char c : text) {
      if (c == '"' || c == '\\' || c == '\n' || c == '\r') out += '\\';
      out += c == '\n' ? 'n' : c == '\r' ? 'r' : c;
    }
    out += '"';
  }

  void operator()(const TypeName& type) {
    constexpr std::array kOpeners = {"Dtype(", "VarType(", "type(", "MemoryFormat("};
    out += kOpeners[type.kind] + type.name + ")";
  }

  void operator()(const Sequence& sequence) {
    constexpr std::array kOpeners = {"list[", "tuple(", "slice("};
    out += kOpeners[sequence.kind];
    for (const Value& item : sequence.items) {
      std::visit(*this, item.data);
      out += ',';
    }
    if (sequence.kind == Sequence::slice) out.pop_back();
    out += sequence.kind == Sequence::list ? ']' : ')';
  }

  void operator()(TensorRef tensor) {
    const TensorSpec& spec = call.tensors[tensor.index];
    out += "Tensor(";
    extents(spec.shape);
    out.append(",\"").append(info(spec.dtype).name) += '"';
    if (!spec.place.empty()) out += ",place=Place(" + spec.place + ")";
    if (!spec.strides.empty()) {
      out += ",is_contiguous=False,strides=";
      extents(spec.strides);
    }
    if (spec.offset != 0) out += fmt::format(",offset={}", spec.offset);
    if (spec.range)
      out += fmt::format(",range=[{}, {}]", end((*spec.range)[0]), end((*spec.range)[1]));
    if (spec.stop_gradient) out += ",stop_gradient=True";
    out += ')';
  }

  // Adding 0 turns -0 into +0, which a whole number could not say.
  static std::string end(double value) { return fmt::format("{}", value + 0.0); }

  void extents(const Shape& shape) {
    out += '[';
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (axis > 0) out += ", ";
      (*this)(shape[axis]);
    }
    out += ']';
  }
};

}  // namespace

std::string float_text(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-math.inf" : "math.inf";
  std::string text = fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

std::string print_value(const Value& value, const Case& call) {
  Printer printer{call, {}};
  std::visit(printer, value.data);
  return std::move(printer.out);
}

std::string print_case(const Case& call) {
  Printer printer{call, {}};
  printer.out.reserve(128);
  printer.out.append(call.api) += '(';
  for (const Argument& argument : call.arguments) {
    if (!argument.keyword.empty()) printer.out.append(argument.keyword) += '=';
    std::visit(printer, argument.value.data);
    printer.out += ", ";
  }
  printer.out += ')';
  if (call.autocast) {
    printer.out += fmt::format(" with autocast({}{})", info(call.autocast->dtype).name,
                               call.autocast->pure ? ", O2" : "");
  }
  if (!call.row.empty()) printer.out.append(" @ ").append(call.row);
  return std::move(printer.out);
}

}  // namespace opdiff
