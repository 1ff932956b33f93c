// python/opdiff/_native.pyi documents what is defined here.
#include "exact.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>

#include "dlpack.h"
#include "exact/slopes.h"
#include "exact/unserved.h"

namespace opdiff::exact {
namespace {

using SharedPass = std::shared_ptr<Pass>;

struct PassHandle {
  SharedPass pass;
};

// A variable's numbers point into its pass's tape.
struct VariableHandle {
  SharedPass pass;
  Variable variable;
};

using Handles = std::vector<VariableHandle>;

// A capsule can be read only once, and these any number of times.
struct WeightsHandle {
  std::vector<Weights> weights;
};

DType named_dtype(std::string_view name) {
  if (const std::optional<DType> dtype = dtype_named(name)) return *dtype;
  throw Unserved("there is no dtype " + std::string(name));
}

const Variable& variable_in(const SharedPass& pass, const VariableHandle& handle) {
  if (handle.pass != pass) throw std::invalid_argument("the tensor belongs to another pass");
  return handle.variable;
}

std::vector<Variable> variables_in(const SharedPass& pass, const Handles& handles) {
  std::vector<Variable> variables;
  for (const VariableHandle& handle : handles) variables.push_back(variable_in(pass, handle));
  return variables;
}

void make_weights(WeightsHandle* self,
                  const std::vector<std::pair<nb::object, std::optional<Integers>>>& given) {
  std::vector<Weights> weights;
  weights.reserve(given.size());
  for (const auto& [capsule, positions] : given) {
    weights.push_back({from_capsule(capsule), positions});
  }
  new (self) WeightsHandle{std::move(weights)};
}

// `adapt` turns PyTorch's tensors into variables, and its dtypes into their names as bytes.
Value value_from(nb::handle object, const SharedPass& pass, const nb::callable& adapt) {
  PyObject* raw = object.ptr();
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) {
    int64_t number = 0;
    if (nb::try_cast(object, number)) return number;
    if (uint64_t large = 0; nb::try_cast(object, large)) return large;
    throw Unserved("an integer has more than 64 bits");
  }
  if (PyFloat_Check(raw)) return PyFloat_AsDouble(raw);
  if (PyComplex_Check(raw)) {
    return Element::complex(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw));
  }
  if (PyUnicode_Check(raw)) return std::string(nb::cast<std::string_view>(object));
  if (PyList_Check(raw) || PyTuple_Check(raw)) {
    Values items;
    for (const nb::handle item : object) items.push_back(value_from(item, pass, adapt));
    return items;
  }
  const nb::object adapted = adapt(object);
  if (PyBytes_Check(adapted.ptr())) return named_dtype(PyBytes_AsString(adapted.ptr()));
  return variable_in(pass, nb::cast<const VariableHandle&>(adapted));
}

nb::object to_python(const Value& value, const SharedPass& pass) {
  if (value.is_none()) return nb::none();
  if (value.is_variable()) return nb::cast(VariableHandle{pass, value.variable()});
  if (value.is_dtype()) return nb::cast(info(value.dtype()).name);
  if (value.is_list()) {
    nb::list items;
    for (const Value& item : value.list()) items.append(to_python(item, pass));
    return nb::borrow(items);
  }
  const Element x = value.number();
  if (x.kind() == Category::boolean) return nb::bool_(x.truth());
  if (x.is_whole()) {
    return x < 0 ? nb::int_(x.integer()) : nb::int_(static_cast<uint64_t>(x.whole()));
  }
  const auto re = static_cast<double>(x.value()), im = static_cast<double>(x.imag().value);
  return nb::steal(x.is_complex() ? PyComplex_FromDoubles(re, im) : PyFloat_FromDouble(re));
}

nb::object apply_operator(const PassHandle& self, const Operator& op, const nb::list& arguments,
                          bool tracked, bool view, const nb::list& targets,
                          const nb::callable& adapt) {
  const Effects effects{tracked, view, value_from(targets, self.pass, adapt).list()};
  return to_python(self.pass->apply(op, value_from(arguments, self.pass, adapt).list(), effects),
                   self.pass);
}

nb::tuple slopes_of(const std::vector<std::pair<PassHandle, Handles>>& sides,
                    const WeightsHandle& given) {
  const auto side = [&](size_t i) {
    const auto& [handle, results] = sides.at(i);
    return Evaluation{handle.pass.get(), variables_in(handle.pass, results)};
  };
  const Slopes found = slopes(side(0), side(1), side(2), given.weights);
  return nb::make_tuple(static_cast<int>(found.verdict), static_cast<double>(found.left),
                        static_cast<double>(found.right), static_cast<double>(found.tape));
}

void raise_unserved(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Unserved& unserved) {
    const nb::object type = nb::module_::import_("opdiff._exact.unserved").attr("Unserved");
    PyErr_SetObject(type.ptr(), type(unserved.operator_name.c_str(), unserved.what()).ptr());
  }
}

void define_variable(nb::module_& module) {
  nb::class_<VariableHandle>(module, "ExactVariable")
      .def("layout",
           [](const VariableHandle& self) {
             const Tensor x = self.variable.value();
             return nb::make_tuple(x.shape(), x.strides(), x.offset(), info(x.dtype()).name,
                                   x.is_detached());
           })
      .def("aliases",
           [](const VariableHandle& self, const VariableHandle& other) {
             return self.variable.aliases(other.variable);
           })
      .def(
          "read",
          [](const VariableHandle& self, const std::optional<Integers>& positions) {
            return to_capsule(self.pass->read(self.variable, positions));
          },
          nb::arg("positions") = nb::none());
}

void define_pass(nb::module_& module) {
  nb::class_<PassHandle>(module, "ExactPass")
      .def(
          "__init__",
          [](PassHandle* self, int64_t limit, std::string_view default_float, uint64_t seed,
             std::optional<int> side) {
            const PassSettings settings{limit, named_dtype(default_float), side, seed};
            new (self) PassHandle{std::make_shared<Pass>(settings)};
          },
          nb::arg("limit"), nb::arg("default_float"), nb::arg("seed"), nb::arg("side").none())
      .def("input",
           [](const PassHandle& self, nb::handle capsule, std::string_view dtype, bool gradient) {
             return VariableHandle{
                 self.pass, self.pass->input(from_capsule(capsule), named_dtype(dtype), gradient)};
           })
      .def("apply", &apply_operator)
      .def("gradients",
           [](const PassHandle& self, const Handles& results, const WeightsHandle& given) {
             nb::list capsules;
             for (const HostTensor& gradient :
                  self.pass->gradients(variables_in(self.pass, results), given.weights)) {
               capsules.append(to_capsule(gradient));
             }
             return capsules;
           })
      .def("numbers",
           [](const PassHandle& self, const VariableHandle& result) {
             const std::vector<Quad> numbers = self.pass->numbers(variable_in(self.pass, result));
             const auto bytes = std::as_bytes(std::span(numbers));
             const HostTensor memory = allocate(DType::uint8, {std::ssize(bytes)});
             std::ranges::copy(bytes, memory.data);
             return to_capsule(memory);
           })
      .def_prop_ro("work", [](const PassHandle& self) { return self.pass->work(); })
      .def_prop_ro("rounded", [](const PassHandle& self) { return self.pass->rounded(); });
}

}  // namespace
}  // namespace opdiff::exact

void opdiff::define_exact(nb::module_& module) {
  using namespace exact;
  nb::register_exception_translator(raise_unserved);
  nb::class_<Operator>(module, "ExactOperator").def_prop_ro("arity", [](const Operator& self) {
    return self.definition.arity;
  });
  nb::class_<WeightsHandle>(module, "ExactWeights").def("__init__", &make_weights);
  define_variable(module);
  define_pass(module);
  module.def("exact_operator", &find_operator, nb::rv_policy::reference);
  module.def("exact_operator_names", &operator_names);
  module.def("exact_slopes", &slopes_of);
}
