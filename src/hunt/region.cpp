#include "hunt/region.h"

#include <algorithm>
#include <vector>

namespace opdiff {

bool FailingRegion::can_take(const Features& line, Others others) const {
  const Features wider = common_ & line;
  return wider == common_ || std::ranges::none_of(others, [&](const Features* other) {
           return has_all(*other, wider);
         });
}

void FailingRegion::take(const Features& line, Others others) {
  if (has_all(line, common_)) return;
  common_ &= line;
  tell_from(others);
}

// Greedily, by the feature that the fewest of the remaining others have. Equally good ones are all
// taken: to pick one would be to shun an innocent feature.
void FailingRegion::tell_from(Others others) {
  std::vector<size_t> bits;
  for (size_t bit = 0; bit < common_.size(); ++bit) {
    if (common_[bit]) bits.push_back(bit);
  }
  marks_.reset();
  for (std::vector<const Features*> left(others.begin(), others.end()); !left.empty();) {
    Features rarest;
    auto fewest = std::ssize(left) - 1;
    for (const size_t bit : bits) {
      const auto count = std::ranges::count_if(left, [&](auto* other) { return (*other)[bit]; });
      if (count < fewest) rarest.reset();
      if (count <= fewest) rarest.set(bit);
      fewest = std::min(fewest, count);
    }
    distinct_ = rarest.any();
    if (!distinct_) return;
    marks_ |= rarest;
    std::erase_if(left, [&](const Features* other) { return !has_all(*other, marks_); });
  }
  distinct_ = true;
}

}  // namespace opdiff
