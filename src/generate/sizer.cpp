#include "generate/sizer.h"

#include <algorithm>

#include "generate/term.h"

namespace opdiff {
namespace {

struct FocusKind {
  int weight;
  int64_t volume;  // the product of the line's extents stays near or below it
  std::vector<int64_t> extents;
};

enum : uint8_t { kAllSmall, kManyOnes, kEmpty, kPrime, kVectorWidth, kBlockWidth, kLongRow };

const std::vector<FocusKind>& focus_kinds() {
  static const std::vector<FocusKind> kinds = {
      {12, 1 << 11, {}},
      {3, 1 << 11, {1}},
      {3, 1 << 11, {0}},
      {4, 1 << 12, {11, 13, 19, 23, 29, 37, 53, 67, 97, 101, 131, 251}},
      {9, 1 << 12, {7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65}},
      {4, 1 << 13, {127, 128, 129, 255, 256, 257, 511, 512, 513, 1023, 1024, 1025}},
      {2, 1 << 14, {2047, 2048, 2049, 4095, 4096, 4097, 8193, 10007, 16385, 32769, 65537}},
  };
  return kinds;
}

constexpr std::array kSmallExtents = {0, 2, 5, 5, 4, 3, 2, 1, 1};  // their weights, from 0
constexpr std::array kRankWeights = {2, 4, 6, 6, 4, 3};
constexpr uint64_t kKindSite = 1;
constexpr uint64_t kFocusSite = 2;

}  // namespace

Sizer::Sizer(Chooser& chooser, std::span<const uint64_t> sites, bool nonempty, int64_t forced)
    : chooser_(chooser), least_(nonempty), focus_(forced) {
  if (sites.empty()) return;
  room_ = 8;
  if (forced == 0) {
    std::vector<int> weights;
    for (const FocusKind& kind : focus_kinds()) weights.push_back(kind.weight);
    if (nonempty) weights[kEmpty] = 0;
    kind_ = chooser.pick(kKindSite, weights);
    const FocusKind& kind = focus_kinds()[kind_];
    room_ = kind.volume;
    if (kind.extents.empty()) return;
    focus_ = kind.extents[chooser.below(std::ssize(kind.extents))];
    room_ = std::max<int64_t>(room_ / std::max<int64_t>(focus_, 1), 2);
  }
  focus_site_ = sites[chooser.pick_evenly(kFocusSite, sites.size())];
}

int64_t Sizer::side_extent(int64_t least, int64_t most) {
  auto extent = static_cast<int64_t>(chooser_.weighted(kSmallExtents));
  if (kind_ == kManyOnes && chooser_.below(2) == 0) extent = 1;
  if (kind_ == kEmpty && chooser_.below(8) == 0) extent = 0;
  // A tiled kernel has its corner cases where two extents are wide.
  if (kind_ >= kPrime && chooser_.below(4) == 0) {
    const auto& widths = focus_kinds()[kVectorWidth].extents;
    const int64_t wide = widths[chooser_.below(std::ssize(widths))];
    if (wide <= std::min(room_, most)) extent = wide;
  }
  if (extent > room_) extent = 1 + chooser_.below(std::max<int64_t>(room_, 1 + (doublings_ > 0)));
  doublings_ -= extent > 1 && extent > room_;
  if (extent < least) extent += least - (extent > 0);
  if (extent > most) extent = most - chooser_.below(most - std::max<int64_t>(least, most > 0) + 1);
  room_ /= std::max<int64_t>(extent, 1);
  return extent;
}

int64_t Sizer::extent(uint64_t site, int64_t least, int64_t most) {
  least = std::max(least, least_);
  if (least > most) throw Misdraw();
  if (site != focus_site_) return side_extent(least, most);
  focus_site_ = 0;
  if (focus_ >= least && focus_ <= most) return focus_;
  // Where the focus is too wide, the widest that fit take its place.
  return focus_ < least ? least : most - chooser_.below(std::min<int64_t>(most - least + 1, 3));
}

Shape Sizer::shape(uint64_t site, int64_t least_rank, int64_t most_rank, int64_t least_extent) {
  if (least_rank < 0 || most_rank > 16) throw StatementFault("a shape has 0 to 16 axes");
  const bool focused = site == focus_site_ && most_rank > 0;
  std::vector<int> weights;
  for (int64_t rank = 0; rank <= most_rank; ++rank) {
    const bool fits = rank >= std::max<int64_t>(least_rank, focused);
    weights.push_back(fits ? kRankWeights[std::min<size_t>(rank, kRankWeights.size() - 1)] : 0);
  }
  Shape extents(chooser_.pick(site, weights));
  size_t focus_axis = extents.size();
  if (focused) {
    const size_t where = chooser_.pick(stirred(site, 1), {4, 2, extents.size() > 2 ? 2 : 0});
    focus_axis = where == 0   ? extents.size() - 1
                 : where == 1 ? 0
                              : 1 + chooser_.below(std::ssize(extents) - 2);
  }
  // From the last, which so has the most room.
  for (size_t axis = extents.size(); axis-- > 0;)
    extents[axis] = extent(axis == focus_axis ? site : kKindSite, least_extent, INT64_MAX);
  return extents;
}

Shape Sizer::narrowed(uint64_t site, Shape whole) {
  if (whole.empty()) return whole;
  enum : uint8_t { same, scalar, shorter, ones, shorter_with_ones };
  const int several = whole.size() > 1;
  const size_t way = chooser_.pick(site, {10, 1, 2 * several, 4, 2 * several});
  if (way == scalar) return {};
  if (way == shorter || way == shorter_with_ones)
    whole.erase(whole.begin(), whole.begin() + 1 + chooser_.below(std::ssize(whole) - 1));
  if (way >= ones) {
    whole[chooser_.below(std::ssize(whole))] = 1;
    for (int64_t& extent : whole) extent = chooser_.below(4) == 0 ? 1 : extent;
  }
  return whole;
}

}  // namespace opdiff
