#include "exact/pass.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "exact/buffer.h"
#include "exact/unserved.h"
#include "tensor/access.h"

namespace opdiff::exact {
namespace {

// A longer chain of lazy operators is evaluated, so that a loop in the caller cannot fill the
// stack.
constexpr int kLongestChain = 64;

// Between 1/2 and 1 in magnitude, times the size of x, so that x keeps its sign unless it is zero.
double direction_at(double x, uint64_t seed, uint64_t input, uint64_t slot) {
  if (!std::isfinite(x)) return 0;
  const uint64_t key[] = {seed, input, slot};
  const uint64_t bits = hash_bytes({reinterpret_cast<const char*>(key), sizeof key});
  const double length = (1 + static_cast<double>(bits >> 11) * 0x1p-53) / 2;
  return (bits % 2 == 0 ? length : -length) * (x == 0 ? 1 : std::abs(x));
}

int depth_after_settling(const Values& arguments) {
  int depth = 0;
  for (const Value& argument : arguments) {
    if (argument.is_list()) depth = std::max(depth, depth_after_settling(argument.list()));
    if (!argument.is_tensor()) continue;
    const std::shared_ptr<Buffer> buffer = argument.tensor().buffer();
    if (buffer->depth() >= kLongestChain) buffer->settle();
    depth = std::max(depth, buffer->depth());
  }
  return depth;
}

Value as_variables(const Value& result, const Variable* base, bool tracked) {
  if (result.is_list()) {
    Values items = result.list();
    for (Value& item : items) item = as_variables(item, base, tracked);
    return items;
  }
  if (!result.is_tensor()) return result;
  const Tensor x = tracked ? result.tensor() : result.tensor().detached();
  return base != nullptr && base->shares_buffer(x) ? base->alias(x) : Variable(x);
}

void write_results(const Values& results, const Effects& effects) {
  for (size_t i = 0; i < results.size() && i < effects.targets.size(); ++i) {
    const Variable& target = effects.targets[i].variable();
    const Tensor x = results[i].tensor();
    // The caller resizes an `out` of another shape.
    if (x.shape() != target.value().shape()) continue;
    effects.tracked ? target.write(x) : target.write_untracked(x);
  }
}

}  // namespace

Pass::Pass(const PassSettings& settings) : settings_(settings) {
  // Nodes have 32 bits.
  context_.limit = std::min<int64_t>(settings.limit, UINT32_MAX);
  context_.default_float = settings.default_float;
  context_.rounds = !settings.side;
}

Variable Pass::input(const HostTensor& memory, DType dtype, bool needs_gradient) {
  const ContextScope scope(context_);
  context_.operator_name = {};
  context_.depth = 0;
  // Elements that share memory have a gradient each, so they get places of their own.
  const bool in_place = memory.size() > 0 && nests(memory.shape, memory.strides);
  const HostTensor layout{widened(dtype), memory.shape,
                          in_place ? memory.strides : contiguous_strides(memory.shape)};
  Buffer::Source source = [=](int64_t place) {
    const std::byte* address =
        in_place ? memory.data + place * size_of(memory.dtype) : address_of(memory, place);
    return load(memory.dtype, address).as(dtype);
  };
  if (needs_gradient) {
    if (!is_inexact(dtype)) throw Unserved("an integer has no gradient");
    source = [constant = std::move(source), settings = settings_, ordinal = inputs_.size(),
              input = inputs_.emplace_back(std::make_shared<Input>(Input{layout}))](int64_t place) {
      const auto leaf = [&](Quad x, int64_t slot) {
        spend(2 * kNodeSteps);
        const double direction = direction_at(static_cast<double>(x), settings.seed, ordinal, slot);
        input->leaves.push_back({context().tape.record(), slot, direction});
        const int side = settings.side.value_or(0);
        return Real(side == 0 ? x : x + side * kStep * direction, input->leaves.back().node);
      };
      const Element x = constant(place);
      if (!x.is_complex()) return Element(leaf(x.value(), place));
      return Element::complex(leaf(x.value(), 2 * place), leaf(x.imag().value, 2 * place + 1));
    };
  }
  const int64_t span = in_place ? memory.span() : memory.size();
  const Tensor storage(dtype, {span},
                       std::make_shared<Buffer>(
                           span, std::move(source),
                           needs_gradient ? Buffer::Memory::remembers : Buffer::Memory::forgets));
  return Variable(storage).alias(storage.strided(layout.shape, layout.strides, 0));
}

Value Pass::apply(const Operator& op, Values arguments, const Effects& effects) {
  const ContextScope scope(context_);
  try {
    context_.depth =
        1 + std::max(depth_after_settling(arguments), depth_after_settling(effects.targets));
    context_.operator_name = op.name;
    if (arguments.size() < op.definition.arity) arguments.resize(op.definition.arity);
    const Value result = op.definition.run(arguments);
    if (!effects.targets.empty()) write_results(result.list(), effects);
    const bool view = effects.view && !arguments.empty() && arguments[0].is_variable();
    return as_variables(result, view ? &arguments[0].variable() : nullptr, effects.tracked);
  } catch (...) {
    rethrow_from(op.name);
  }
}

HostTensor Pass::read(const Variable& result, const std::optional<Integers>& positions) {
  const ContextScope scope(context_);
  const Tensor x = result.value();
  const int64_t count = positions ? std::ssize(*positions) : x.size();
  spend(count);
  HostTensor memory = allocate(widened(x.dtype()), positions ? Shape{count} : x.shape());
  for (int64_t i = 0; i < count; ++i) {
    store(memory.dtype, x.flat(positions ? (*positions)[i] : i),
          memory.data + i * size_of(memory.dtype));
  }
  return memory;
}

std::vector<Pass::Term> Pass::terms(const std::vector<Variable>& results,
                                    const std::vector<Weights>& weights) {
  const ContextScope scope(context_);
  if (results.size() != weights.size()) throw std::invalid_argument("one gradient for each result");
  std::vector<Term> terms;
  for (size_t k = 0; k < results.size(); ++k) {
    const Tensor x = results[k].value();
    const auto& [values, positions] = weights[k];
    const int64_t count = values.size(), parts = parts_of(values.dtype);
    if (count != (positions ? std::ssize(*positions) : x.size())) {
      throw std::invalid_argument("a gradient has another size than its result");
    }
    BlockAccess access(values);
    for (int64_t begin = 0; begin < count; begin += kBlock) {
      const int64_t length = std::min(kBlock, count - begin);
      const double* numbers = access.numbers(begin, length);
      for (int64_t i = 0; i < length * parts; ++i) {
        if (numbers[i] == 0) continue;
        const int64_t at = begin + i / parts;
        const Element element = x.flat(positions ? (*positions)[at] : at);
        terms.push_back({numbers[i], i % parts == 0 ? element.real() : element.imag()});
      }
    }
  }
  return terms;
}

std::vector<Quad> Pass::adjoints(const std::vector<Term>& terms) const {
  std::vector<Real> seeds;
  seeds.reserve(terms.size());
  for (const Term& term : terms) seeds.emplace_back(term.weight, term.part.node);
  return context_.tape.adjoints(seeds);
}

std::vector<HostTensor> Pass::gradients(const std::vector<Variable>& results,
                                        const std::vector<Weights>& weights) {
  const std::vector<Quad> by_node = adjoints(terms(results, weights));
  std::vector<HostTensor> gradients;
  for (const auto& input : inputs_) {
    const HostTensor& layout = input->layout;
    HostTensor memory = zeros(layout.dtype, {layout.size() == 0 ? 0 : layout.span()});
    for (const Leaf& leaf : input->leaves) {
      store(DType::float64, by_node[leaf.node], memory.data + leaf.slot * sizeof(double));
    }
    memory.shape = layout.shape;
    memory.strides = layout.strides;
    gradients.push_back(std::move(memory));
  }
  return gradients;
}

std::vector<Quad> Pass::numbers(const Variable& result) {
  const ContextScope scope(context_);
  const Tensor x = result.value();
  std::vector<Quad> numbers;
  std::vector<Term> terms;
  for (const Element& element : x.elements()) {
    numbers.push_back(element.value());
    if (is_complex(x.dtype())) numbers.push_back(element.imag().value);
    terms.push_back({1, element.real()});
  }
  const std::vector<Quad> by_node = adjoints(terms);
  for (const auto& input : inputs_) {
    const size_t first = numbers.size();
    numbers.resize(first + input->layout.size() * parts_of(input->layout.dtype));
    for (const Leaf& leaf : input->leaves) numbers.at(first + leaf.slot) = by_node[leaf.node];
  }
  return numbers;
}

std::pair<Quad, Quad> Pass::slope(const std::vector<Term>& terms) const {
  const std::vector<Quad> by_node = adjoints(terms);
  Quad slope = 0, magnitude = 0;
  for (const auto& input : inputs_) {
    for (const Leaf& leaf : input->leaves) {
      const Quad term = by_node[leaf.node] * leaf.direction;
      slope += term;
      magnitude += quad::fabs(term);
    }
  }
  return {slope, magnitude};
}

}  // namespace opdiff::exact
