#include "kernel/draws.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/text.h"
#include "compare/standard.h"
#include "oracles/oracles.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr int64_t kMostSampled = 1 << 14;
constexpr std::array kLengthWords = {"len", "size", "count", "split", "group"};

// Element i is the one at `place(i)` of a contiguous tensor.
template <class Place>
Tensor gathered(const Tensor& from, const Shape& shape, Place place) {
  Tensor result = allocate(from.dtype, shape);
  const int bytes = size_of(from.dtype);
  for (int64_t i = 0, size = result.size(); i < size; ++i) {
    std::memcpy(result.data + i * bytes, from.data + place(i) * bytes, bytes);
  }
  return result;
}

double total_of(std::span<const double> numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0);
}

bool holds_shares(const Tensor& values) {
  if (values.shape.empty() || values.shape.back() < 2 || values.size() == 0) return false;
  const int64_t length = values.shape.back();
  const int64_t end = std::min(values.size(), std::max<int64_t>(kMostSampled / length, 1) * length);
  for (int64_t first = 0; first < end; first += length) {
    double sum = 0;
    for (int64_t i = first; i < first + length; ++i) {
      const double x = element(values, i).real();
      sum += x < 0 ? NAN : x;
    }
    if (!(std::fabs(sum - 1) <= relative_tolerance(values.dtype))) return false;
  }
  return true;
}

Tensor drawn_shares(const Input& input) {
  const Shape& shape = input.spec.shape;
  std::vector<double> numbers =
      to_numbers(random_tensor(DType::float64, shape, {0.01, 1}, input.key));
  for (size_t first = 0; first < numbers.size(); first += shape.back()) {
    const std::span row = std::span(numbers).subspan(first, shape.back());
    const double sum = total_of(row);
    for (double& x : row) x /= sum;
  }
  return from_numbers(input.spec.dtype, shape, numbers);
}

}  // namespace

ExampleDraws::ExampleDraws(const KernelExample& example, const Traits& traits, bool on_cpu)
    : example_(example), on_cpu_(on_cpu) {
  const std::vector<size_t> owners = tensor_arguments(example.call);
  for (size_t i = 0; i < owners.size(); ++i) {
    const Tensor& values = example.values[i];
    const Category category = info(values.dtype).category;
    const std::vector<int64_t> places = sampled_positions(values.size(), kMostSampled);
    Source& source = sources_.emplace_back(Source{uniform, default_recipe(values.dtype)});
    source.sample = gathered(values, {std::ssize(places)}, [&](int64_t k) { return places[k]; });
    std::set<double> finite;
    std::set<double> all;
    for (const double x : to_numbers(source.sample)) {
      if (std::isfinite(x)) finite.insert(x);
      if (!std::isnan(x)) all.insert(x);
      if (category != Category::complex) source.numbers.push_back(x);
    }
    source.range = finite.empty() ? source.recipe : Recipe{*finite.begin(), *finite.rbegin()};
    source.distinct = all.size() == places.size();

    if (example.has_domain[owners[i]]) {
      source.way = declared;
    } else if (category == Category::integer) {
      source.way = way_of_integers(i, traits.parameters[owners[i]].name);
    } else if (category != Category::real) {
      continue;
    } else if (holds_shares(values)) {
      source.way = shares;
    } else if (all.size() == 2 && all.contains(0) && values.size() > 2) {
      source.way = resampled;
    } else if (values.size() == 1 && owners.size() > 1 && finite.size() == 1 && !all.contains(0)) {
      // A scale or a temperature.
      const double x = *finite.begin();
      source.way = confined;
      source.recipe = {std::min(x, x / 2), std::max(x, x / 2)};
    }
  }
}

bool ExampleDraws::is_extent_beside(size_t tensor, double number) const {
  return std::ranges::any_of(example_.values, [&](const Tensor& other) {
    return &other != &example_.values[tensor] && std::ranges::count(other.shape, number) > 0;
  });
}

ExampleDraws::Way ExampleDraws::way_of_integers(size_t tensor, const std::string& name) const {
  const std::vector<double>& numbers = sources_[tensor].numbers;
  const Tensor& values = example_.values[tensor];
  if (values.size() == 0) return unchanged;
  if (values.shape.size() != 1 || values.size() > kMostSampled) return resampled;
  // A few ascending indices may end at an extent by chance, but not at the largest beside them.
  const auto exceeds = [&](const Tensor& other) {
    return !other.shape.empty() && double(other.shape[0]) > numbers.back();
  };
  if (numbers.size() > 1 && numbers[0] == 0 && std::ranges::is_sorted(numbers) &&
      is_extent_beside(tensor, numbers.back()) && std::ranges::none_of(example_.values, exceeds)) {
    return offsets;
  }
  const bool named =
      std::ranges::any_of(kLengthWords, [&](auto word) { return contains(name, word); });
  return named && is_extent_beside(tensor, total_of(numbers)) ? shuffled : resampled;
}

std::set<int64_t> ExampleDraws::pinned_extents() const {
  std::set<int64_t> extents;
  for (size_t i = 0; i < sources_.size(); ++i) {
    const Source& source = sources_[i];
    const Shape& shape = example_.values[i].shape;
    if (source.way == offsets) extents.insert({int64_t(source.numbers.back()), shape[0] - 1});
    if (source.way == shuffled) extents.insert(int64_t(total_of(source.numbers)));
    if (source.way == offsets || source.way == shuffled || source.way == unchanged) {
      extents.insert(shape.begin(), shape.end());
    }
  }
  return extents;
}

// Nothing says what an integer counts, so it stays within every extent that it was within.
std::vector<int64_t> ExampleDraws::legal_places(const Case& call, size_t tensor) const {
  const Source& source = sources_[tensor];
  std::vector<int64_t> places(source.numbers.size());
  std::iota(places.begin(), places.end(), 0);
  if (is_inexact(source.sample.dtype)) return places;
  for (size_t other = 0; other < call.tensors.size(); ++other) {
    const Shape& before = example_.values[other].shape;
    for (size_t axis = 0; axis < before.size(); ++axis) {
      const auto was = double(before[axis]);
      const auto is = double(call.tensors[other].shape[axis]);
      if (is >= was || source.range.high > was) continue;
      const auto strays = [&](int64_t place) {
        const double x = source.numbers[place];
        return x > is - (source.range.high < was) || (x < -is && x >= -was);
      };
      // Its own extent is seldom what it counts, and on the CPU a reference can safely refuse.
      const bool own = std::ranges::count(example_.values[tensor].shape, before[axis]) > 0;
      if (!(own && on_cpu_ && std::ranges::all_of(places, strays))) std::erase_if(places, strays);
    }
  }
  return places;
}

bool ExampleDraws::draw(const Case& call, size_t tensor, Input& input) const {
  const Source& source = sources_[tensor];
  const Shape& shape = input.spec.shape;
  if (source.way == uniform || source.way == confined) input.recipe = source.recipe;
  if (source.way == shares) input.values = drawn_shares(input);
  if (source.way == unchanged) {
    input.values = example_.values[tensor];
    return shape == input.values->shape;
  }
  if (source.way != resampled && source.way != shuffled && source.way != offsets) return true;

  std::vector<int64_t> places = legal_places(call, tensor);
  if (places.empty()) return false;
  const int64_t size = element_count(shape);
  const auto word = [&](int64_t i) { return random_word(input.key, i); };
  if (source.way == offsets) {
    if (size != std::ssize(places)) return false;
    for (int64_t i = 1; i + 1 < size; ++i) places[i] = word(i) % size;
    std::ranges::sort(places);
  } else {
    std::ranges::stable_sort(places, {}, word);
  }
  const bool in_turn = source.way != resampled || (source.distinct && size <= std::ssize(places));
  input.values = gathered(source.sample, shape, [&](int64_t i) {
    return places[(in_turn ? i : word(i)) % places.size()];
  });
  return true;
}

}  // namespace opdiff
