#include "python_backend.h"

#include <nanobind/stl/string.h>

#include "dlpack.h"

namespace opdiff {
namespace {

class PythonExecution : public Execution {
 public:
  PythonExecution(nb::object run, nb::handle runner) : run_(std::move(run)), runner_(runner) {
    structure = nb::cast<std::string>(run_.attr("structure"));
    drew_random = run_.attr("drew_random").is(Py_True);
    for (const nb::handle entry : nb::borrow<nb::list>(run_.attr("outputs"))) {
      const auto fields = nb::borrow<nb::tuple>(entry);
      Output& output = outputs.emplace_back();
      output.kind = static_cast<Output::Kind>(nb::cast<int>(fields[0]));
      output.label = nb::cast<std::string>(fields[1]);
      if (fields[2].is_none()) {
        output.values.shape = {0};
        output.values.strides = {1};
        continue;
      }
      output.values = from_capsule(fields[2]);
      output.differentiable = fields[3].is(Py_True) && has_autograd(output.values.dtype);
    }
  }

  Gradients backward(const Gradients& output_gradients) override {
    try {
      nb::list given;
      for (const auto& gradient : output_gradients) {
        given.append(gradient ? to_capsule(*gradient) : nb::none());
      }
      Gradients gradients;
      for (const nb::handle found : nb::cast<nb::list>(run_.attr("backward")(given))) {
        gradients.push_back(found.is_none() ? std::nullopt : std::optional(from_capsule(found)));
      }
      return gradients;
    } catch (const nb::python_error& error) {
      refuse(error, runner_);
    }
  }

  Tensor input(size_t index) override {
    try {
      return from_capsule(run_.attr("input")(index));
    } catch (const nb::python_error& error) {
      refuse(error, runner_);
    }
  }

  nb::handle run() const { return run_; }

 private:
  nb::object run_;
  nb::handle runner_;
};

}  // namespace

void refuse(const nb::python_error& error, nb::handle explainer) {
  const nb::object answer = explainer.attr("explain")(error.value());
  throw Refusal(static_cast<Refusal::Reason>(nb::cast<int>(answer[0])),
                nb::cast<std::string>(answer[1]));
}

PythonBackend::PythonBackend(nb::object runner)
    : runner_(std::move(runner)), forward_(runner_.attr("forward")) {}

std::unique_ptr<Execution> PythonBackend::forward(const Case& call, const Launch& launch) {
  try {
    nb::list capsules;
    nb::list needs_gradient;
    for (size_t i = 0; i < launch.inputs.size(); ++i) {
      capsules.append(to_capsule(launch.inputs[i]));
      needs_gradient.append(nb::bool_(launch.needs_gradient[i]));
    }
    const auto* observed = dynamic_cast<const PythonExecution*>(launch.observed);
    return std::make_unique<PythonExecution>(
        forward_(nb::cast(call, nb::rv_policy::copy), capsules, needs_gradient, launch.seed,
                 launch.widened, observed != nullptr ? observed->run() : nb::none()),
        runner_);
  } catch (const nb::python_error& error) {
    refuse(error, runner_);
  }
}

}  // namespace opdiff
