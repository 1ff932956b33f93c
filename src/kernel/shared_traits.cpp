#include "kernel/shared_traits.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

namespace opdiff {
namespace {

constexpr size_t kMostSharedTraits = 3;
constexpr size_t kStrayPasses = 2;
constexpr int64_t kLargestBlock = 4096;

struct ExtentTrait {
  std::string phrase;
  std::function<bool(const Extents&)> holds;
};

// The likeliest causes first.
std::vector<ExtentTrait> traits_to_try(const std::vector<std::string>& names,
                                       const std::vector<Extents>& failing,
                                       const std::vector<Extents>& passing) {
  std::vector<ExtentTrait> all;
  for (size_t d = 0; d < names.size(); ++d) {
    const auto add = [&](const std::string& what, auto test) {
      all.push_back(
          {names[d] + " is " + what, [=](const Extents& extents) { return test(extents[d]); }});
    };
    const auto [least, most] =
        std::ranges::minmax(failing, {}, [&](const Extents& extents) { return extents[d]; });
    const int64_t low = least[d];
    const int64_t high = most[d];
    if (low == high) add(fmt::to_string(low), [=](int64_t n) { return n == low; });
    // As near as was seen.
    int64_t below = 0;
    for (const Extents& extents : passing)
      below = extents[d] < low ? std::max(below, extents[d]) : below;
    add(fmt::format("above {}", below), [=](int64_t n) { return n > below; });
    add("odd", [](int64_t n) { return n % 2 == 1; });
    for (int64_t block = 4; block <= kLargestBlock; block *= 2) {
      add(fmt::format("no multiple of {}", block), [=](int64_t n) { return n % block != 0; });
    }
    add("no power of two", [](int64_t n) { return !std::has_single_bit(uint64_t(n)); });
    add(fmt::format("at most {}", high), [=](int64_t n) { return n <= high; });
    for (int64_t block = kLargestBlock; block > 1; block /= 2) {
      add(fmt::format("a multiple of {}", block), [=](int64_t n) { return n % block == 0; });
    }
  }
  for (size_t a = 0; a < names.size(); ++a) {
    for (size_t b = 0; b < names.size(); ++b) {
      if (a < b)
        all.push_back({names[a] + " differs from " + names[b],
                       [=](const Extents& e) { return e[a] != e[b]; }});
      if (a != b)
        all.push_back(
            {names[a] + " exceeds " + names[b], [=](const Extents& e) { return e[a] > e[b]; }});
    }
  }
  for (int64_t block = 2; names.size() > 1 && block <= kLargestBlock; block *= 2) {
    all.push_back({fmt::format("the product of the extents is no multiple of {}", block),
                   [=](const Extents& e) { return element_count(e) % block != 0; }});
    all.push_back({fmt::format("the product of the extents is above {}", block),
                   [=](const Extents& e) { return element_count(e) > block; }});
  }
  std::erase_if(
      all, [&](const ExtentTrait& trait) { return !std::ranges::all_of(failing, trait.holds); });
  return all;
}

}  // namespace

std::string shared_by_failures(const std::vector<std::string>& names,
                               const std::vector<Extents>& failing, std::vector<Extents> passing) {
  const std::vector<ExtentTrait> traits = traits_to_try(names, failing, passing);
  const size_t total = passing.size();
  std::vector<std::string> chosen;
  while (!passing.empty() && !traits.empty() && chosen.size() < kMostSharedTraits) {
    const auto passes_with = [&](const ExtentTrait& trait) {
      return std::ranges::count_if(passing, trait.holds);
    };
    const ExtentTrait& best = *std::ranges::min_element(traits, {}, passes_with);
    // One that most passing variants have too explains nothing.
    if (passes_with(best) * 3 > std::ssize(passing) * 2) break;
    // Nor does one that sets apart only a stray pass or two.
    if (!chosen.empty() && passing.size() <= kStrayPasses) break;
    std::erase_if(passing, std::not_fn(best.holds));
    chosen.push_back(best.phrase);
  }
  return passing.size() > std::max(total / 4, kStrayPasses)
             ? ""
             : fmt::format("{}", fmt::join(chosen, " and "));
}

}  // namespace opdiff
