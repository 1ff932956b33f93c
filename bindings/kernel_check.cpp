#include "kernel_check.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"
#include "dlpack.h"
#include "kernel/check.h"
#include "python_catalogue.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

using namespace nb::literals;

template <class Value>
Value field(nb::handle request, const char* name) {
  return nb::cast<Value>(request.attr(name));
}

KernelOptions options_of(nb::handle request) {
  KernelOptions options{settings_from_json(field<std::string>(request, "settings"))};
  for (auto& name : field<std::vector<std::string>>(request, "checks")) options.checks.insert(name);
  for (auto& name : field<std::vector<std::string>>(request, "strict")) options.strict.insert(name);
  for (const auto& name : field<std::vector<std::string>>(request, "dtypes")) {
    const std::optional<DType> dtype = dtype_named(name);
    if (!dtype) throw UserError("dtypes: there is no dtype " + name);
    options.dtypes.push_back(*dtype);
  }
  options.large = field<int64_t>(request, "large");
  options.budget = field<double>(request, "budget");
  options.slowdown = field<double>(request, "slowdown");
  options.thorough = field<bool>(request, "thorough");
  options.only = field<std::string>(request, "only");
  return options;
}

template <class Enum>
std::optional<std::string_view> name_if(std::optional<Enum> value) {
  return value ? std::optional(name_of(*value)) : std::nullopt;
}

template <class... Items>
nb::object dict_of(Items&&... items) {
  return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(std::forward<Items>(items)...);
}

nb::object row_fields(const Row& row) {
  const Outcome& outcome = row.outcome;
  nb::list tensors;
  for (const TensorErrors& one : outcome.tensors) {
    tensors.append(dict_of("leg"_a = one.leg, "stage"_a = name_of(one.stage), "name"_a = one.name,
                           "dtype"_a = one.dtype, "elements"_a = one.elements, "bad"_a = one.bad,
                           "absolute"_a = one.absolute, "relative"_a = one.relative,
                           "details"_a = one.details));
  }
  return dict_of("id"_a = row.id, "case"_a = row.text, "api"_a = row.api, "check"_a = row.check,
                 "device"_a = row.device, "verdict"_a = name_of(outcome.verdict),
                 "message"_a = valid_utf8(outcome.message), "kind"_a = name_if(outcome.kind),
                 "stage"_a = name_if(outcome.stage), "side"_a = name_if(outcome.side),
                 "reason"_a = name_if(outcome.reason), "reference"_a = outcome.reference,
                 "outputs_compared"_a = outcome.outputs_compared,
                 "gradients_compared"_a = outcome.gradients_compared, "details"_a = outcome.details,
                 "tensors"_a = tensors, "seconds"_a = row.seconds);
}

nb::object failure_fields(const KernelFailure& failure) {
  const Attempt& attempt = failure.attempt;
  const FailedTensors& tensors = attempt.tensors;
  return dict_of(
      "variant"_a = failure.id, "shared"_a = failure.shared, "name"_a = attempt.name,
      "check"_a = attempt.check, "call"_a = print_case(attempt.call),
      "failed"_a = attempt.fate == Fate::failed, "verdict"_a = name_of(attempt.outcome.verdict),
      "kind"_a = name_if(attempt.outcome.kind), "stage"_a = name_if(attempt.outcome.stage),
      "message"_a = valid_utf8(attempt.outcome.message), "inputs"_a = tensors.inputs,
      "needs_gradient"_a = tensors.needs_gradient, "output_gradients"_a = tensors.output_gradients,
      "actual"_a = tensors.actual, "expected"_a = tensors.expected, "worst"_a = tensors.worst);
}

nb::object run_kernel_check(const nb::object& kernel, const nb::object& request,
                            const nb::object& watcher) {
  KernelExample example{parse_case(field<std::string>(kernel, "line"))};
  for (const nb::handle capsule : kernel.attr("example_values")()) {
    const Tensor values = from_capsule(capsule);
    example.values.push_back(convert(values, values.dtype));
  }
  example.has_domain = field<std::vector<bool>>(kernel, "has_domain");
  example.has_own_backward = nb::cast<bool>(kernel.attr("rehearse")());
  example.axis_names = field<decltype(example.axis_names)>(request, "axis_names");
  example.sizes = field<decltype(example.sizes)>(request, "sizes");
  PythonCatalogue catalogue(kernel);
  KernelReport report;
  try {
    KernelOptions options = options_of(request);
    if (!watcher.is_none()) {
      options.on_variant = [&](auto&... words) { watcher.attr("variant")(words...); };
      options.on_pass = [&](Stage stage, Side side) {
        watcher.attr("enter")(name_of(stage), name_of(side));
      };
    }
    report = check_kernel(example, catalogue.bind(example.call, kRecordsEdition), options);
  } catch (const UserError& error) {
    throw nb::value_error(error.what());
  }
  const KernelTally& tally = report.tally;
  nb::list rows;
  for (const auto& [id, row] : tally.rows) rows.append(row_fields(row));
  return dict_of("seed"_a = report.seed, "passed"_a = tally.passed, "declined"_a = tally.declined,
                 "dropped"_a = tally.dropped, "left_out"_a = tally.left_out,
                 "notes"_a = tally.notes, "rows"_a = rows,
                 "failure"_a = report.failure ? failure_fields(*report.failure) : nb::none());
}

nb::tuple pickled(const Tensor& tensor) {
  const int bytes = size_of(tensor.dtype);
  const nb::bytes storage(tensor.data - tensor.offset * bytes,
                          (tensor.offset + tensor.span()) * bytes);
  return nb::make_tuple(int(tensor.dtype), tensor.shape, tensor.strides, tensor.offset, storage);
}

void unpickle(Tensor& self, const nb::tuple& state) {
  const auto dtype = DType(nb::cast<int>(state[0]));
  const auto bytes = nb::cast<nb::bytes>(state[4]);
  const auto offset = nb::cast<int64_t>(state[3]);
  const Tensor storage = allocate(dtype, {int64_t(bytes.size()) / size_of(dtype)});
  std::memcpy(storage.data, bytes.data(), bytes.size());
  new (&self) Tensor{dtype,
                     nb::cast<Shape>(state[1]),
                     nb::cast<Shape>(state[2]),
                     storage.data + offset * size_of(dtype),
                     storage.owner,
                     offset};
}

}  // namespace

void define_kernel_check(nb::module_& module) {
  nb::class_<Tensor>(module, "HostTensor")
      .def("operand", &to_operand)
      .def("__getstate__", &pickled)
      .def("__setstate__", &unpickle);
  module.def("row_id", [](std::string_view line, std::string_view check) {
    return row_id(hash_bytes(line), check);
  });
  module.def("check_kernel", &run_kernel_check, nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace opdiff
