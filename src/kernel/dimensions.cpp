#include "kernel/dimensions.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <span>

#include "base/text.h"

namespace opdiff {
namespace {

// Such a parameter may equal an extent by chance.
constexpr std::array kTuningWords = {"block", "tile", "chunk", "warp", "stage", "split", "thread"};
// Up to this, an integer is more likely an axis, and an extent a count of coordinates.
constexpr int64_t kSmallNumber = 4;
constexpr int64_t kLargestStep = 128;

// Dense, with the axes in the order that they have in the example's memory.
Shape strides_like(const TensorSpec& example, const Shape& shape) {
  if (example.strides.empty() || std::ranges::count(example.strides, 0) > 0) return {};
  std::vector<size_t> axes(shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  std::ranges::stable_sort(axes, {}, [&](size_t axis) { return example.strides[axis]; });
  Shape strides(shape.size());
  int64_t stride = 1;
  for (const size_t axis : axes) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides == contiguous_strides(shape) ? Shape() : strides;
}

std::string unnamed_text(const Case& call, const Traits& traits, Dimension first) {
  const size_t rank = call.tensors[first.tensor].shape.size();
  std::string place = first.axis + 1 == rank ? "the last extent"
                      : first.axis == 0      ? "the first extent"
                                             : fmt::format("the extent of axis {}", first.axis);
  if (first.tensor == 0) return place;
  return place + " of " + traits.parameters[tensor_arguments(call)[first.tensor]].name;
}

}  // namespace

KernelDimensions::KernelDimensions(const KernelExample& example, const Traits& traits)
    : example_(example), traits_(traits) {
  const Case& call = example.call;
  for (size_t tensor = 0; tensor < call.tensors.size(); ++tensor) {
    for (size_t axis = 0; axis < call.tensors[tensor].shape.size(); ++axis) {
      const std::string& name = example.axis_names[tensor][axis];
      if (name.empty()) continue;
      auto named = std::ranges::find(all_, name, &KernelDimension::name);
      if (named == all_.end()) {
        named = all_.insert(named, {{call.tensors[tensor].shape[axis]}, name});
        if (const auto given = example.sizes.find(name); given != example.sizes.end()) {
          named->choices = given->second;
          named->pinned = given->second.empty();
        }
      }
      named->family.members.push_back({tensor, axis});
    }
  }
  const auto named_count = std::ssize(all_);
  // In a tensor of lower rank, a 1 may or may not be the batch's.
  const bool doubtful_ones = std::ranges::any_of(call.tensors, [&](const TensorSpec& tensor) {
    return tensor.shape.size() < highest_rank(call) && std::ranges::count(tensor.shape, 1) > 0;
  });
  for (Family& family : families(call)) {
    const size_t before = family.members.size();
    std::erase_if(family.members, [&](Dimension member) {
      return !example.axis_names[member.tensor][member.axis].empty();
    });
    if (family.members.empty() || (family.extent == 1 && doubtful_ones)) continue;
    if (family.members.size() == before) {
      all_.push_back({family, unnamed_text(call, traits, family.members[0])});
      continue;
    }
    // The rest stay tied to their named equals, unless those have parted.
    const auto named = std::span(all_).first(named_count);
    const auto is_equal = [&](const KernelDimension& one) {
      return one.family.extent == family.extent;
    };
    if (family.extent > 1 && std::ranges::count_if(named, is_equal) == 1) {
      std::ranges::copy(family.members,
                        std::back_inserter(std::ranges::find_if(named, is_equal)->family.members));
    } else {
      all_.push_back({family, unnamed_text(call, traits, family.members[0])});
    }
  }
}

Extents KernelDimensions::of_example() const {
  Extents extents;
  for (const KernelDimension& one : all_) extents.push_back(one.family.extent);
  return extents;
}

// A number that repeats an extent, or a tensor's count of elements, does so still.
int64_t KernelDimensions::follow(int64_t number, const Case& call, const Extents& extents) const {
  if (number < std::max<int64_t>(kSmallNumber, int64_t(highest_rank(call)))) return number;
  for (size_t d = 0; d < all_.size(); ++d) {
    if (all_[d].family.extent == number) return extents[d];
  }
  for (size_t i = 0; i < call.tensors.size(); ++i) {
    if (example_.values[i].size() == number) return element_count(call.tensors[i].shape);
  }
  return number;
}

Case KernelDimensions::call_at(const Extents& extents) const {
  Case call = example_.call;
  for (size_t d = 0; d < all_.size(); ++d) {
    for (const auto [tensor, axis] : all_[d].family.members)
      call.tensors[tensor].shape[axis] = extents[d];
  }
  if (!is_countable(call)) return call;
  for (TensorSpec& tensor : call.tensors) tensor.strides = strides_like(tensor, tensor.shape);
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const std::string name = lower_case(traits_.parameters[i].name);
    if (example_.has_domain[i] ||
        std::ranges::any_of(kTuningWords, [&](auto word) { return contains(name, word); })) {
      continue;
    }
    for_each_value(call.arguments[i].value, [&](Value& value) {
      if (auto* number = value.as<int64_t>()) *number = follow(*number, call, extents);
    });
  }
  return call;
}

Extents KernelDimensions::with(Extents extents, size_t dimension, int64_t wanted) const {
  const KernelDimension& one = all_[dimension];
  int64_t extent = std::max(one.least, (wanted + one.step - 1) / one.step * one.step);
  if (!one.choices.empty()) {
    extent = *std::min(std::ranges::lower_bound(one.choices, wanted), one.choices.end() - 1);
  }
  extents[dimension] = extent;
  for (const size_t other : one.followers) {
    extents[other] = extent * all_[other].family.extent / one.family.extent;
  }
  return extents;
}

bool KernelDimensions::learn_alone(size_t dimension, const Legality& legal) {
  KernelDimension& one = all_[dimension];
  const int64_t extent = one.family.extent;
  const auto ask = [&](int64_t other) {
    Extents extents = of_example();
    extents[dimension] = other;
    return legal(extents);
  };
  const auto takes = [&](int64_t other) { return ask(other) == true; };
  std::set<int64_t> steps = {extent};
  for (int64_t step = 1; step <= kLargestStep; step = step < 4 ? step + 1 : step * 2) {
    if (extent % step == 0) steps.insert(step);
  }
  for (const int64_t step : steps) {
    if (!takes(extent + step) && !(extent - step >= kSmallNumber && takes(extent - step))) continue;
    // A reference that picks its few columns one by one overlooks further ones.
    if (step == 1 && extent > 1 && extent <= kSmallNumber && ask(extent - 1) == false) return false;
    one.step = step;
    // Where 2 is refused, 1 would pass only by broadcasting.
    one.least = extent <= 2 * step || ask(2 * step) != false ? step : 2 * step;
    return true;
  }
  return false;
}

bool KernelDimensions::learn_together(const std::vector<size_t>& group, const Legality& legal) {
  int64_t divisor = 0;
  for (const size_t d : group) divisor = std::gcd(divisor, all_[d].family.extent);
  for (const int64_t units : {int64_t{1}, int64_t{2}, divisor}) {
    Extents extents = of_example();
    for (const size_t d : group) extents[d] += extents[d] / divisor * units;
    if (divisor % units != 0 || legal(extents) != true) continue;
    KernelDimension& leader = all_[group[0]];
    leader.least = leader.step = leader.family.extent / divisor * units;
    leader.followers.assign(group.begin() + 1, group.end());
    for (const size_t d : group) all_[d].pinned = d != group[0];
    return true;
  }
  return false;
}

bool KernelDimensions::share_a_tensor(size_t a, size_t b) const {
  return std::ranges::any_of(all_[a].family.members, [&](Dimension member) {
    return std::ranges::count(all_[b].family.members, member.tensor, &Dimension::tensor) > 0;
  });
}

std::vector<std::string> KernelDimensions::learn(const std::set<int64_t>& pinned,
                                                 const Legality& legal, bool is_strict) {
  const auto may_be_related = [&](size_t a, size_t b) {
    const auto [low, high] = std::minmax({all_[a].family.extent, all_[b].family.extent});
    return a != b && low > 1 && high % low == 0 && high / low <= kSmallNumber &&
           !share_a_tensor(a, b);
  };
  std::vector<std::string> stuck;
  std::vector<size_t> rigid;
  for (size_t d = 0; d < all_.size(); ++d) {
    KernelDimension& one = all_[d];
    if (one.pinned || !one.choices.empty()) continue;
    if (pinned.contains(one.family.extent) || one.family.extent == 0) {
      one.pinned = true;
      stuck.push_back(one.name);
      continue;
    }
    bool suspect = false;
    for (size_t other = 0; other < all_.size(); ++other)
      suspect |= !is_strict && may_be_related(d, other);
    one.pinned = suspect || !learn_alone(d, legal);
    if (one.pinned) rigid.push_back(d);
  }
  for (size_t a = 0; is_strict && a < rigid.size(); ++a) {
    for (size_t b = a + 1; b < rigid.size(); ++b) {
      if (!learn_together({rigid[a], rigid[b]}, legal)) continue;
      rigid.erase(rigid.begin() + std::ptrdiff_t(b));
      rigid.erase(rigid.begin() + std::ptrdiff_t(a--));
      break;
    }
  }
  if (rigid.size() > 1 && learn_together(rigid, legal)) rigid.clear();
  for (const size_t d : rigid) stuck.push_back(all_[d].name);
  return stuck;
}

std::vector<size_t> KernelDimensions::free() const {
  std::vector<size_t> found;
  for (size_t d = 0; d < all_.size(); ++d) {
    if (!all_[d].pinned) found.push_back(d);
  }
  std::ranges::stable_sort(found, {}, [&](size_t d) {
    const auto [tensor, axis] = all_[d].family.members[0];
    return example_.values[tensor].shape.size() - axis;
  });
  return found;
}

}  // namespace opdiff
