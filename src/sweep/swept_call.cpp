#include "sweep/swept_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "exec/wanted_gradients.h"
#include "inputs/special.h"
#include "sweep/request.h"
#include "sweep/space.h"
#include "tensor/access.h"
#include "verdict/failures.h"

namespace opdiff {
namespace {

Case with_length(Case call, int64_t length) {
  for (TensorSpec& tensor : call.tensors) {
    tensor = {tensor.dtype, {length}, {}, tensor.place, tensor.stop_gradient};
  }
  return call;
}

Tensor copy_of(const Tensor& flat) {
  Tensor copy = allocate(flat.dtype, flat.shape);
  std::memcpy(copy.data, flat.data, flat.size() * size_of(flat.dtype));
  return copy;
}

Tensor ones_like(const Tensor& tensor) {
  Tensor ones = allocate(tensor.dtype, tensor.shape);
  const DType part = info(tensor.dtype).part;
  const uint64_t one = NumberLine(part, std::nullopt).place_of(1);
  if (tensor.dtype != DType::complex128) {
    write_patterns(one, 0, ones.size(), size_of(tensor.dtype), ones.data);
    return ones;
  }
  auto* numbers = reinterpret_cast<std::complex<double>*>(ones.data);
  std::fill_n(numbers, ones.size(), 1);
  return ones;
}

Tensor packed_tensor(const Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : convert(tensor, tensor.dtype);
}

bool gives_one_each(const Trial& trial) {
  const std::vector<Output>& outputs = trial.outputs();
  return outputs.size() == 1 && outputs[0].kind == Output::tensor &&
         outputs[0].values.shape == trial.launch().inputs[0].shape &&
         is_inexact(outputs[0].values.dtype);
}

// No operator may refuse it: see inputs/special.h.
bool is_in_domain(const Input& input, double x) {
  const Recipe& recipe = input.recipe;
  const double size = recipe.either_sign ? std::fabs(x) : x;
  return std::isfinite(x) &&
         (is_default(recipe, input.spec.dtype) || (size >= recipe.low && size <= recipe.high));
}

}  // namespace

SweptCall::Sized::Sized(const Context& whole, int64_t length)
    : call(with_length(whole.call, length)), context(whole.with_call(call, whole.inputs)) {
  for (size_t i = 0; i < call.tensors.size(); ++i) {
    context.inputs[i].spec = call.tensors[i];
    context.inputs[i].values.reset();
  }
}

SweptCall::SweptCall(const Context& context) : context_(context) {
  if (context.operation.traits().random) throw Concluded{skipped("the operator is random")};
  // The record's domains, which a range would replace.
  context_.inputs = context.operation.inputs(with_length(context.call, 1), context.key);
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    if (context.parameter(i).free) continue;
    throw Concluded{skipped(
        fmt::format("{} cannot take every value; give it as a number", context.input_name(i)))};
  }
  Launch launch = standard_launch(typical());
  launch.needs_gradient.assign(launch.inputs.size(), false);
  const Trial trial(typical(), context.operation.subject(), Side::subject, std::move(launch));
  if (!trial.ok()) throw Concluded{judge_refusal(trial)};
  if (!gives_one_each(trial)) {
    throw Concluded{skipped("the call does not give one floating-point number for each element")};
  }
  result_dtype_ = trial.outputs()[0].values.dtype;
  exact_ = exact_function(context.operation, context.call);
  require_element_wise();
  choose_gradients();
}

void SweptCall::require_element_wise() {
  const std::vector<int64_t> picks = {9, 2, 2, 63, 0, 31, 17};
  const std::vector<Tensor> operands = widened_launch(typical()).inputs;
  context_.host.enter(Stage::forward, Side::reference);
  const ExactAnswer whole = exact_(operands, false);
  const ExactAnswer picked = exact_(gathered(operands, picks), false);
  for (size_t i = 0; i < picked.values.size(); ++i) {
    const exact::Quad a = picked.values[i];
    const exact::Quad b = whole.values[picks[i / whole.parts] * whole.parts + i % whole.parts];
    if (a != b && !(std::isnan(double(a)) && std::isnan(double(b)))) {
      throw Concluded{skipped("the operator is not element-wise")};
    }
  }
}

void SweptCall::choose_gradients() {
  const auto want = [&](std::vector<bool> wanted) {
    context_.wanted = std::move(wanted);
    sized(kTypicalLength).context.wanted = context_.wanted;
  };
  want(with_returned_gradients(typical()).wanted_gradients());
  if (!has_gradients()) return;
  Trial trial(typical(), context_.operation.subject(), Side::subject, standard_launch(typical()));
  trial.backward();
  if (!trial.ok()) {
    gradient_gap_ = judge_refusal(trial);
    if (trial.refusal().reason == Refusal::no_derivative) {
      gradient_gap_ = {.message =
                           fmt::format("no gradient: {}", first_line(trial.refusal().what()))};
    }
    want(with_possible_gradients(typical()).wanted);
  }
  try {
    context_.host.enter(Stage::backward, Side::reference);
    if (has_gradients()) exact_(widened_launch(typical()).inputs, true);
  } catch (const Refusal& refusal) {
    gradient_gap_ = {Verdict::unchecked, std::nullopt, Stage::backward, Side::reference,
                     fmt::format("the gradient has no exact value: {}", refusal.what())};
    want(std::vector(context_.inputs.size(), false));
  }
}

SweptCall::Sized& SweptCall::sized(int64_t length) {
  return sized_.try_emplace(length, context_, length).first->second;
}

std::vector<DType> SweptCall::dtypes() const {
  std::vector<DType> all;
  all.reserve(context_.call.tensors.size());
  for (const TensorSpec& tensor : context_.call.tensors) all.push_back(tensor.dtype);
  return all;
}

bool SweptCall::has_gradients() const { return std::ranges::count(context_.wanted, true) > 0; }

Context SweptCall::with_values(std::span<const Tensor> operands) {
  Context filled = sized(operands[0].size()).context;
  for (size_t i = 0; i < operands.size(); ++i) filled.inputs[i].values = operands[i];
  filled.edit_gradient = [](size_t, Tensor& gradient) { gradient = ones_like(gradient); };
  return filled;
}

Trial SweptCall::attempt(std::span<const Tensor> operands) {
  Launch launch{.needs_gradient = context_.wanted, .seed = 1};
  {
    const Doing filling(Activity::inputs);
    // A kernel may write to them.
    for (const Tensor& operand : operands) launch.inputs.push_back(copy_of(operand));
  }
  Trial trial(sized(operands[0].size()).context, context_.operation.subject(), Side::subject,
              std::move(launch));
  if (!trial.ok() || !has_gradients() || !gives_one_each(trial)) return trial;
  Output& output = trial.execution()->outputs[0];
  // A backward kernel may reuse the result's buffer.
  output.values = copy_of(packed_tensor(output.values));
  trial.backward({output.differentiable ? std::optional(ones_like(output.values)) : std::nullopt});
  return trial;
}

SweptResults SweptCall::run(std::span<const Tensor> operands) {
  const Trial trial = attempt(operands);
  if (!trial.ok()) throw Concluded{explain_refusal(operands, trial)};
  const auto wrong_form = [&](Stage stage, std::string_view name) {
    return Concluded{mismatch(Kind::shape, stage,
                              fmt::format("{} has another shape or dtype for operands of length {}",
                                          name, operands[0].size()))};
  };
  if (!gives_one_each(trial) || trial.outputs()[0].values.dtype != result_dtype_) {
    throw wrong_form(Stage::forward, "the result");
  }
  SweptResults results(1 + operands.size());
  results[0] = packed_tensor(trial.outputs()[0].values);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!context_.wanted[i]) continue;
    const std::optional<Tensor>& given = trial.gradients()[i];
    const Tensor gradient = given ? *given : zeros(operands[i].dtype, operands[i].shape);
    if (gradient.shape != operands[i].shape || gradient.dtype != operands[i].dtype) {
      throw wrong_form(Stage::backward, "the gradient of " + context_.input_name(i));
    }
    results[1 + i] = packed_tensor(gradient);
  }
  return results;
}

Outcome SweptCall::explain_refusal(std::span<const Tensor> operands, const Trial& refused_trial) {
  if (refused_trial.refusal().reason != Refusal::raised) return refused(refused_trial);
  int64_t first = 0;
  for (int64_t count = operands[0].size(); count > 1;) {
    const int64_t half = count / 2;
    const bool is_later = attempt(sliced(operands, first, half)).ok();
    first += is_later ? half : 0;
    count = is_later ? count - half : half;
  }
  const bool in_tail = operands[0].size() == kTailLength;
  const Context alone =
      with_values(cycled(sliced(operands, first, 1), in_tail ? kTailLength : kBodyMultiple));
  Trial trial(alone, context_.operation.subject(), Side::subject, standard_launch(alone));
  trial.backward();
  if (trial.ok()) return refused(refused_trial);
  const std::vector<double> input = input_at(operands, first);
  bool is_legal = true;
  for (const Input& one : alone.inputs) {
    for (const double x : to_numbers(*one.values)) is_legal &= is_in_domain(one, x);
  }
  Outcome outcome = judge_refusal(trial);
  if (is_legal && is_finding(outcome)) {
    blame_input(outcome, in_tail ? Placing::tail : Placing::body, trial.stage(), input);
    return outcome;
  }
  return {Verdict::unchecked, std::nullopt, trial.stage(), Side::subject,
          fmt::format("the call refuses {}, so it needs a --range: {}", text_of(input),
                      trial.refusal().what())};
}

std::vector<Tensor> SweptCall::operands_at(std::span<const std::vector<double>> inputs) const {
  std::vector<Tensor> operands;
  size_t first = 0;
  for (const DType dtype : dtypes()) {
    std::vector<double> numbers;
    for (const std::vector<double>& input : inputs) {
      for (int part = 0; part < parts_of(dtype); ++part) numbers.push_back(input.at(first + part));
    }
    operands.push_back(from_numbers(dtype, {std::ssize(inputs)}, numbers));
    first += parts_of(dtype);
  }
  return operands;
}

std::string SweptCall::text_of(const std::vector<double>& input) const {
  std::string text;
  const std::vector<Tensor> operands = operands_at({&input, 1});
  for (size_t i = 0; i < operands.size(); ++i) {
    text += fmt::format("{}{} = {}", i > 0 ? ", " : "", context_.input_name(i),
                        element_text(operands[i], 0));
  }
  return text;
}

void SweptCall::blame_input(Outcome& outcome, Placing placing, Stage stage,
                            const std::vector<double>& input) const {
  const std::string name = text_of(input) + (placing == Placing::tail ? " in a scalar tail" : "");
  blame_fill(outcome, witness_request({placing, stage, input}, name));
}

}  // namespace opdiff
