#include "kernel/operation.h"

#include <algorithm>

#include "compare/screen.h"
#include "exec/trial.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr int64_t kMostCopied = 1 << 24;

Tensor packed(const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : convert(tensor, tensor.dtype);
}

// A faulty kernel hands out the same buffer again.
Tensor kept(const Tensor& tensor) {
  const bool copied = tensor.data != nullptr && tensor.size() <= kMostCopied;
  return copied ? convert(tensor, tensor.dtype) : tensor;
}

// The subject's runner says `illegal` where it has seen one.
template <class Step>
auto minding_stray_writes(bool is_subject, Stage stage, Step step) {
  try {
    return step();
  } catch (const Refusal& refusal) {
    if (!is_subject || refusal.reason != Refusal::illegal) throw;
    throw Concluded{mismatch(Kind::state_changed, stage, refusal.what())};
  }
}

class KeptExecution : public Execution {
 public:
  KeptExecution(std::unique_ptr<Execution> run, bool is_subject)
      : Execution(*run), run_(std::move(run)), is_subject_(is_subject) {
    for (Output& output : outputs) output.values = kept(output.values);
  }

  Gradients backward(const Gradients& output_gradients) override {
    Gradients given = output_gradients;
    for (auto& gradient : given) {
      if (gradient && !is_subject_) gradient = packed(*gradient);
    }
    Gradients gradients =
        minding_stray_writes(is_subject_, Stage::backward, [&] { return run_->backward(given); });
    for (auto& gradient : gradients) {
      if (gradient) gradient = kept(*gradient);
    }
    return gradients;
  }

  Tensor input(size_t index) override { return run_->input(index); }

 private:
  std::unique_ptr<Execution> run_;
  bool is_subject_;
};

}  // namespace

Tensor held_now(const Trial& trial, Held what, size_t index) {
  return trial.execution()->input(trial.launch().inputs.size() +
                                  size_t(what) * trial.outputs().size() + index);
}

class KernelOperation::Adapted : public Backend {
 public:
  Adapted(KernelOperation& owner, Backend& inner) : owner_(owner), inner_(inner) {
    name = inner.name;
  }

  std::unique_ptr<Execution> forward(const Case& call, const Launch& launch) override {
    const bool is_subject = name == "subject";
    if (is_subject && launch.widened && !owner_.subject_runs_widened) {
      return owner_.reference().forward(call, launch);
    }
    std::unique_ptr<Execution> run =
        is_subject ? std::make_unique<KeptExecution>(
                         minding_stray_writes(true, Stage::forward,
                                              [&] { return inner_.forward(call, launch); }),
                         true)
                   : as_reference(call, launch);
    // It may draw its order of summation. Whether the results are random is the reference's to say.
    if (is_subject && owner_.has_reference()) run->drew_random = false;
    for (const size_t index : owner_.constant_outputs) {
      if (index < run->outputs.size()) run->outputs[index].differentiable = false;
    }
    return run;
  }

 private:
  std::unique_ptr<Execution> as_reference(const Case& call, Launch launch) {
    launch.observed = nullptr;
    const std::vector<size_t> owners = tensor_arguments(call);
    std::vector<std::pair<size_t, Tensor>> before;
    for (size_t i = 0; i < launch.inputs.size(); ++i) {
      // A plain formula may well call `view`.
      launch.inputs[i] = packed(launch.inputs[i]);
      if (owner_.traits().parameters[owners[i]].may_change)
        before.emplace_back(i, kept(launch.inputs[i]));
    }
    auto run = std::make_unique<KeptExecution>(inner_.forward(call, launch), false);
    // The last outputs are these inputs after the call. One that the reference has never written
    // to is the subject's scratch.
    Output* after = run->outputs.data() + run->outputs.size() - before.size();
    for (const auto& [input, was] : before) {
      const Tensor& is = after->values;
      if (is.shape != was.shape || is.dtype != was.dtype || !same_bits(is, was) ||
          is.size() > kMostCopied) {
        owner_.written_by_reference_.insert(input);
      }
      if (!owner_.written_by_reference_.contains(input)) after->kind = Output::unspecified;
      ++after;
    }
    return run;
  }

  KernelOperation& owner_;
  Backend& inner_;
};

Backend& KernelOperation::backend(std::string_view name) {
  auto found = backends_.find(name);
  if (found == backends_.end()) {
    found = backends_.emplace(name, std::make_unique<Adapted>(*this, bound_.backend(name))).first;
  }
  return *found->second;
}

std::vector<Input> KernelOperation::inputs_for(const Case& call, Key key, std::string_view fill) {
  std::vector<Input> inputs = bound_.inputs_for(call, key, fill);
  if (inputs.empty()) inputs = bound_.inputs(call, key);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Input& input = inputs[i];
    const bool resampled = draws_.source(i).way == ExampleDraws::resampled;
    const bool is_computed = input.values.has_value();
    if (!draws_.draw(call, i, input)) {
      throw Refusal(Refusal::bad_call, "the example's values do not fit these extents");
    }
    const bool may_repeat =
        resampled || (draws_.source(i).way == ExampleDraws::declared && !is_computed);
    if (fill != "repeats" || !may_repeat || info(input.spec.dtype).category != Category::integer)
      continue;
    const Tensor values = convert(input.make(), input.spec.dtype);
    for (int64_t k = 1; k < values.size(); ++k) {
      if (k % 4 != 3) copy_into(element_view(values, 0), element_view(values, k));
    }
    input.values = values;
  }
  return inputs;
}

}  // namespace opdiff
