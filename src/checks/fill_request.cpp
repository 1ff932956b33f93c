#include "checks/fill_request.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "compare/errors.h"
#include "exec/trial.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

std::vector<FreeInput> free_inputs(const Context& context) {
  const bool has_floats =
      std::any_of(context.inputs.begin(), context.inputs.end(),
                  [](const Input& input) { return is_inexact(input.spec.dtype); });
  std::vector<FreeInput> free;
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const Input& input = context.inputs[i];
    const DType dtype = input.spec.dtype;
    // Without a record's word, an integer beside floats may well be an index.
    const bool doubtful = context.oracle.is_subjects_function() && has_floats && !is_inexact(dtype);
    const bool fixed = input.values || input.spec.range || input.recipe.low == input.recipe.high;
    if (context.parameter(i).free && !doubtful && !fixed && dtype != DType::boolean &&
        element_count(input.spec.shape) > 0) {
      free.push_back({i, context.input_name(i)});
    }
  }
  return free;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(),
                    [](int64_t own, int64_t other) { return own == other || own == 1; });
}

// Of inputs that broadcast to one shape of this rank.
int64_t broadcast_size(const std::vector<Input>& inputs, size_t rank) {
  Shape shape(rank, 1);
  for (const Input& input : inputs) {
    std::transform(input.spec.shape.rbegin(), input.spec.shape.rend(), shape.rbegin(),
                   shape.rbegin(), [](int64_t a, int64_t b) { return std::max(a, b); });
  }
  return element_count(shape);
}

Trial subject_run(const Context& context, Launch launch) {
  return {context, context.operation.subject(), Side::subject, std::move(launch)};
}

// Whether new values at some places of the full-sized inputs change the result nowhere else.
template <class Changes>
bool stays_in_place(const Context& context, const std::vector<FreeInput>& free, const Trial& before,
                    Changes changes) {
  const Shape& shape = before.outputs()[0].values.shape;
  Launch launch = standard_launch(context);
  for (const FreeInput& one : free) {
    Tensor& tensor = launch.inputs[one.index];
    if (tensor.size() != element_count(shape)) continue;
    const Input& input = context.inputs[one.index];
    const std::vector<double> other =
        to_numbers(random_tensor(tensor.dtype, tensor.shape, input.recipe, ~input.key));
    tensor = transform(tensor, tensor.dtype, [&](int64_t first, std::span<double> numbers) {
      for (double& number : numbers) {
        if (changes(first / parts_of(input.spec.dtype))) number = other[first];
        ++first;
      }
    });
  }
  const Trial after = subject_run(context, std::move(launch));
  return after.ok() &&
         std::equal(before.outputs().begin(), before.outputs().end(), after.outputs().begin(),
                    after.outputs().end(), [&](const Output& a, const Output& b) {
                      const auto strayed = [&](const Element& e) { return !changes(e.index); };
                      return a.kind == Output::tensor && a.values.shape == shape &&
                             b.values.shape == shape &&
                             scan(a.values, b.values, nullptr, strayed).bad == 0;
                    });
}

// Attention over one position gives back its values, whatever finite numbers the scores are. The
// reference is asked, since a subject that spreads a NaN to its neighbours may be at fault.
bool nan_spreads(const Context& context, const std::vector<FreeInput>& free, const Trial& before) {
  const Tensor& usual = before.outputs()[0].values;
  Launch launch = widened_launch(context);
  launch.observed = before.execution();
  int marked = 0;
  for (const FreeInput& one : free) {
    Tensor& tensor = launch.inputs[one.index];
    if (tensor.size() != usual.size() || !is_inexact(tensor.dtype)) continue;
    ++marked;
    tensor = transform(tensor, tensor.dtype, [](int64_t first, std::span<double> numbers) {
      if (first == 0) numbers[0] = NAN;
    });
  }
  if (marked < 2) return false;
  const Trial after(context, context.operation.reference(), Side::reference, std::move(launch));
  if (!after.ok() || after.outputs().empty()) return false;
  const Tensor& result = after.outputs()[0].values;
  const auto is_new_nan = [](const Element& e) {
    return e.index > 0 && std::isnan(e.actual.real()) && !std::isnan(e.expected.real());
  };
  return result.shape == usual.shape && scan(result, usual, nullptr, is_new_nan).bad > 0;
}

// By experiment.
bool is_element_wise(const Context& context, const std::vector<FreeInput>& free) {
  const Trial before = subject_run(context, standard_launch(context));
  if (!before.ok() || before.outputs().empty()) return false;
  const Shape& shape = before.outputs()[0].values.shape;
  const int64_t size = element_count(shape);
  const auto fits = [&](const Input& input) { return broadcasts_to(input.spec.shape, shape); };
  if (size == 0 || !std::all_of(context.inputs.begin(), context.inputs.end(), fits)) return false;

  // Where every operand is broadcast, as in an outer product, the shapes are all the evidence.
  const auto is_whole = [&](const FreeInput& one) {
    return element_count(context.inputs[one.index].spec.shape) == size;
  };
  if (std::none_of(free.begin(), free.end(), is_whole)) {
    return free.size() > 1 && size == broadcast_size(context.inputs, shape.size());
  }
  // A result that is NaN throughout stays so wherever a change spreads.
  const auto is_alike = [&](const Input& input) { return input.spec.shape == shape; };
  const auto is_nan = [](double x) { return std::isnan(x); };
  const Tensor& result = before.outputs()[0].values;
  if (!std::ranges::all_of(context.inputs, is_alike) &&
      before.outputs()[0].kind == Output::tensor && is_nan(element(result, 0).real()) &&
      std::ranges::all_of(to_numbers(result), is_nan)) {
    return false;
  }
  // In a small tensor, the scattered places alone may happen to be whole rows.
  const auto first = [](int64_t i) { return i == 0; };
  const auto scattered = [&](int64_t i) {
    return i == 0 || (i < size - 1 && random_word(1, i) % 2 == 0);
  };
  return stays_in_place(context, free, before, scattered) &&
         stays_in_place(context, free, before, first) && !nan_spreads(context, free, before);
}

}  // namespace

Context with_free_inputs(Context context) {
  const std::vector<Input> plain = context.operation.inputs_for(context.call, context.key, "free");
  if (plain.empty()) return context;
  const std::vector<Input> typical = context.operation.inputs(context.call, context.key);
  for (size_t i = 0; i < plain.size(); ++i) {
    if (typical[i].values && !plain[i].values) context.inputs[i] = plain[i];
  }
  return context;
}

FillRequest fill_request(const Context& context) {
  FillRequest request{context.inputs, free_inputs(context)};
  request.element_wise = !request.free.empty() && is_element_wise(context, request.free);
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const TensorSpec& spec = context.inputs[i].spec;
    const Parameter& parameter = context.parameter(i);
    const bool is_mask = spec.dtype == DType::boolean
                             ? parameter.free && !spec.range
                             : contains(parameter.name, "mask") &&
                                   std::ranges::count(request.free, i, &FreeInput::index) > 0;
    if (is_mask) request.masks.push_back({i, context.input_name(i)});
  }
  return request;
}

}  // namespace opdiff
