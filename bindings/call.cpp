#include "call.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"

namespace opdiff {
namespace {

namespace nb = nanobind;

class ValueBuilder {
 public:
  ValueBuilder(const nb::list& tensors, nb::handle convert)
      : tensors_(tensors), convert_(convert) {}

  nb::object build(const Value& value) const { return std::visit(*this, value.data); }

  nb::object operator()(None) const { return nb::none(); }
  nb::object operator()(Ellipsis) const { return nb::ellipsis(); }
  nb::object operator()(const BigInteger& big) const {
    return nb::int_(nb::str(big.digits.c_str()));
  }
  nb::object operator()(const std::string& text) const { return nb::cast(valid_utf8(text)); }
  nb::object operator()(TensorRef tensor) const { return tensors_[tensor.index]; }
  nb::object operator()(const Place& place) const { return convert_("place", place.name); }
  nb::object operator()(const TypeName& type) const {
    constexpr std::array kKinds = {"dtype", "var_type", "class", "memory_format"};
    return convert_(kKinds[type.kind], type.name);
  }
  nb::object operator()(const Sequence& sequence) const {
    nb::list items;
    for (const Value& item : sequence.items) items.append(build(item));
    if (sequence.kind == Sequence::list) return items;
    if (sequence.kind == Sequence::tuple) return nb::tuple(items);
    return nb::handle(reinterpret_cast<PyObject*>(&PySlice_Type))(*items);
  }
  template <class Number>
  nb::object operator()(const Number& number) const {
    return nb::cast(number);
  }

 private:
  const nb::list& tensors_;
  nb::handle convert_;
};

bool holds_only_finite(const Case& call) {
  bool finite = true;
  for (const Argument& argument : call.arguments) {
    for_each_value(argument.value, [&](const Value& value) {
      if (const auto* real = value.as<double>()) finite &= std::isfinite(*real);
      if (const auto* z = value.as<std::complex<double>>()) finite &= std::isfinite(std::abs(*z));
    });
  }
  return finite;
}

char kind_of(const Value& value) {
  if (const bool* flag = value.as<bool>()) return *flag ? 'y' : 'n';
  if (const auto* type = value.as<TypeName>()) {
    return type->kind == TypeName::memory_format ? 'm' : 'd';
  }
  if (value.as<Sequence>() != nullptr) {
    bool holds_tensor = false;
    for_each_value(value, [&](const Value& item) { holds_tensor |= bool(item.as<TensorRef>()); });
    return holds_tensor ? 'L' : 'l';
  }
  // In the order of Value's alternatives.
  constexpr std::string_view kKinds = "-.?iifcsT??p";
  return kKinds[value.data.index()];
}

}  // namespace

std::string argument_kinds(const Case& call) {
  std::string kinds;
  for (const Argument& argument : call.arguments) kinds += kind_of(argument.value);
  return kinds;
}

void define_call(nb::module_& module) {
  nb::class_<TensorSpec>(module, "TensorSpec")
      .def_prop_ro("dtype", [](const TensorSpec& spec) { return info(spec.dtype).name; })
      .def_ro("shape", &TensorSpec::shape)
      .def_ro("strides", &TensorSpec::strides)
      .def_ro("range", &TensorSpec::range)
      .def_ro("place", &TensorSpec::place)
      .def_ro("stop_gradient", &TensorSpec::stop_gradient);

  nb::class_<Case>(module, "Call")
      .def("__init__", [](Case* self, std::string_view line) { new (self) Case(parse_case(line)); })
      .def("__str__", &print_case)
      .def_ro("api", &Case::api)
      .def_ro("tensors", &Case::tensors)
      .def_prop_ro("autocast",
                   [](const Case& call) -> nb::object {
                     if (!call.autocast) return nb::none();
                     return nb::make_tuple(info(call.autocast->dtype).name, call.autocast->pure);
                   })
      .def_prop_ro("kinds", &argument_kinds)
      .def_prop_ro("is_finite", &holds_only_finite)
      .def_prop_ro("owners", &tensor_arguments)
      .def_prop_ro("keywords",
                   [](const Case& call) {
                     nb::list keywords;
                     for (const Argument& argument : call.arguments) {
                       keywords.append(argument.keyword);
                     }
                     return keywords;
                   })
      .def("values", [](const Case& call, const nb::list& tensors, nb::handle convert) {
        const ValueBuilder builder(tensors, convert);
        nb::list values;
        for (const Argument& argument : call.arguments)
          values.append(builder.build(argument.value));
        return values;
      });
}

}  // namespace opdiff
