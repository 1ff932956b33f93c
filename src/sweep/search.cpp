#include "sweep/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <random>
#include <unordered_map>

#include "base/hash.h"
#include "inputs/special.h"

namespace opdiff {
namespace {

using Stretch = NumberLine::Stretch;

constexpr size_t kAskedAtOnce = 1 << 14;
constexpr size_t kOverBinades = 1 << 15;
constexpr size_t kScattered = 1 << 16;
// Most of what an operator does, it does between this and its reciprocal.
constexpr double kModerate = 1024;
constexpr size_t kScansPerLine = 4;
constexpr size_t kScanSteps = 2048;
constexpr size_t kMostCrossings = 256;
constexpr int kNeighbours = 4;
constexpr int kClimbs = 16;
constexpr size_t kClimbers = 12;
constexpr int kStepsTried = 128;

// One line, with the places on it that deserve more than their share.
struct Terrain {
  Terrain(const NumberLine& whole, std::span<const double> thresholds)
      : line(whole), binades(line.binades()) {
    std::ranges::copy_if(binades, std::back_inserter(moderate), [&](const Stretch& binade) {
      const double size = std::fabs(line.value_at(binade.low));
      return size <= kModerate && size >= 1 / kModerate;
    });
    if (moderate.empty()) moderate = binades;

    std::vector<double> values;
    for (const auto special : special_values(line.dtype, {}, /*tame=*/false).values) {
      values.push_back(special.real());
    }
    const DTypeInfo& type = info(line.dtype);
    std::vector sizes = {std::log(type.highest), std::log(type.smallest_normal),
                         std::log(type.epsilon), std::log2(type.highest), std::numbers::e};
    for (int i = 1; i <= 16; ++i) sizes.insert(sizes.end(), {i / 2.0, i * std::numbers::pi / 4});
    for (const double number : thresholds) sizes.insert(sizes.end(), {number, 1 / number});
    for (const double size : sizes) values.insert(values.end(), {size, -size});
    landmarks = {binades.front().low, binades.back().high};
    for (const double value : values) {
      const int64_t place = line.place_of(value);
      if (place >= line.all.low && place <= line.all.high) landmarks.push_back(place);
    }
  }

  // It stays among the finite values.
  int64_t moved(int64_t place, int64_t by) const {
    const int64_t low = binades.front().low;
    const int64_t high = binades.back().high;
    place = std::clamp(place, low, high);
    if (by > 0) return place > high - by ? high : place + by;
    return place < low - by ? low : place + by;
  }

  NumberLine line;
  std::vector<Stretch> binades;
  std::vector<Stretch> moderate;
  std::vector<int64_t> landmarks;
};

class Search {
 public:
  Search(const InputSpace& space, std::span<const double> thresholds, Key key, const AskInputs& ask)
      : ask_(ask), random_(key) {
    for (const NumberLine& line : space.lines()) terrains_.emplace_back(line, thresholds);
  }

  void run() {
    for (size_t line = 0; line < terrains_.size(); ++line) {
      cover_binades(line);
      surround_landmarks(line);
    }
    for (size_t i = 0; i < kScattered; ++i) offer(anywhere());
    narrow(find_crossings());
    for (int i = 0; i < kClimbs; ++i) climb();
    flush();
  }

 private:
  // Two inputs in different regions, which differ on one line.
  struct Crossing {
    SweepPoint point;
    size_t line;
    int64_t beyond;
  };
  struct Peak {
    float error = 0;
    SweepPoint point;
  };

  // The standard's distributions differ by library.
  uint64_t below(uint64_t count) { return random_() % count; }
  template <class T>
  const T& any_of(const std::vector<T>& items) {
    return items[below(items.size())];
  }
  int64_t within(const Stretch& stretch) {
    return stretch.low + int64_t(below(stretch.high - stretch.low + 1));
  }
  // As likely a few places away as a binade.
  int64_t around(const Terrain& terrain, int64_t place) {
    const int64_t reach = int64_t{1} << below(terrain.line.digits() + 2);
    return terrain.moved(place, within({-reach, reach}));
  }

  SweepPoint anywhere() {
    SweepPoint point = {};
    for (size_t i = 0; i < terrains_.size(); ++i) {
      const Terrain& terrain = terrains_[i];
      const uint64_t way = below(8);
      point[i] = way == 0 ? any_of(terrain.landmarks)
                          : within(any_of(way == 1 ? terrain.binades : terrain.moderate));
    }
    return point;
  }

  SweepPoint through(size_t line, int64_t place) {
    SweepPoint point = anywhere();
    point[line] = place;
    // Operands of one size may cancel.
    const size_t other = below(2 * terrains_.size());
    if (other < terrains_.size() && other != line) {
      const double like = terrains_[line].line.value_at(place) * (below(2) == 0 ? 1 : -1);
      point[other] = around(terrains_[other], terrains_[other].line.place_of(like));
    }
    return point;
  }

  void cover_binades(size_t line) {
    const std::vector<Stretch>& binades = terrains_[line].binades;
    const size_t each = kOverBinades / (binades.size() * terrains_.size()) + 1;
    for (const Stretch& binade : binades) {
      offer(through(line, binade.low));
      offer(through(line, binade.high));
      for (size_t i = 0; i < each; ++i) offer(through(line, within(binade)));
    }
  }

  void surround(const SweepPoint& centre, size_t line) {
    SweepPoint point = centre;
    offer(point);
    for (int by = -kNeighbours; by <= kNeighbours; ++by) {
      point[line] = terrains_[line].moved(centre[line], by);
      offer(point);
      point[line] = around(terrains_[line], centre[line]);
      offer(point);
    }
  }

  void surround_landmarks(size_t line) {
    for (const int64_t landmark : terrains_[line].landmarks) {
      for (int i = 0; i < kNeighbours; ++i) surround(through(line, landmark), line);
    }
  }

  std::vector<Crossing> find_crossings() {
    std::vector<Crossing> crossings;
    for (size_t scan = 0; scan < kScansPerLine * terrains_.size(); ++scan) {
      const size_t line = scan % terrains_.size();
      const Terrain& terrain = terrains_[line];
      std::vector points(kScanSteps, anywhere());
      for (SweepPoint& point : points) {
        point[line] = within(any_of(below(4) == 0 ? terrain.binades : terrain.moderate));
      }
      std::ranges::sort(points);
      for (const SweepPoint& point : points) offer(point);
      flush();
      for (size_t i = 1; i < points.size(); ++i) {
        if (region_at(points[i - 1]) == region_at(points[i])) continue;
        crossings.push_back({points[i - 1], line, points[i][line]});
      }
    }
    // A periodic function has them everywhere. Half of those kept are the nearest to 1 in size.
    if (crossings.size() <= kMostCrossings) return crossings;
    std::ranges::stable_sort(crossings, {}, [&](const Crossing& one) {
      return std::abs(int64_t{std::ilogb(terrains_[one.line].line.value_at(one.beyond))});
    });
    for (size_t i = kMostCrossings / 2; i < kMostCrossings; ++i) {
      std::swap(crossings[i], crossings[i + below(crossings.size() - i)]);
    }
    crossings.resize(kMostCrossings);
    return crossings;
  }

  void narrow(std::vector<Crossing> crossings) {
    const auto middle = [](const Crossing& one) {
      SweepPoint point = one.point;
      point[one.line] = std::midpoint(point[one.line], one.beyond);
      return point;
    };
    while (!crossings.empty()) {
      for (const Crossing& one : crossings) offer(middle(one));
      flush();
      std::vector<Crossing> open;
      for (const Crossing& one : crossings) {
        const SweepPoint half = middle(one);
        if (half == one.point) {
          surround(half, one.line);
        } else if (region_at(half) == region_at(one.point)) {
          open.push_back({half, one.line, one.beyond});
        } else {
          open.push_back({one.point, one.line, half[one.line]});
        }
      }
      crossings = std::move(open);
    }
  }

  void climb() {
    flush();
    for (const auto& by_binade : peaks_) {
      std::vector<Peak> highest;
      for (const auto& [binade, peak] : by_binade) highest.push_back(peak);
      std::ranges::stable_sort(highest, std::greater(), &Peak::error);
      highest.resize(std::min(highest.size(), kClimbers));
      for (const Peak& peak : highest) {
        for (int i = 0; i < kStepsTried; ++i) offer(step_from(peak.point));
      }
    }
  }

  SweepPoint step_from(SweepPoint point) {
    const size_t chosen = below(terrains_.size());
    for (size_t i = 0; i < terrains_.size(); ++i) {
      if (i == chosen || below(2) == 0) point[i] = around(terrains_[i], point[i]);
    }
    return point;
  }

  static uint64_t key_of(const SweepPoint& point) {
    return hash_bytes({reinterpret_cast<const char*>(point.data()), sizeof point});
  }
  uint32_t region_at(const SweepPoint& point) const { return regions_.at(key_of(point)); }

  void offer(const SweepPoint& point) {
    if (regions_.try_emplace(key_of(point)).second) waiting_.push_back(point);
    if (waiting_.size() == kAskedAtOnce) flush();
  }

  void flush() {
    if (waiting_.empty()) return;
    const std::vector<SweepPoint> points = std::exchange(waiting_, {});
    const std::vector<SearchClue> clues = ask_(points);
    for (size_t i = 0; i < points.size(); ++i) {
      regions_[key_of(points[i])] = clues[i].region;
      const int64_t binade = points[i][0] >> terrains_[0].line.digits();
      for (size_t pass = 0; pass < peaks_.size(); ++pass) {
        if (!(clues[i].error[pass] > 0)) continue;
        Peak& peak = peaks_[pass][binade];
        if (clues[i].error[pass] > peak.error) peak = {clues[i].error[pass], points[i]};
      }
    }
  }

  const AskInputs& ask_;
  std::mt19937_64 random_;
  std::vector<Terrain> terrains_;
  std::vector<SweepPoint> waiting_;
  std::unordered_map<uint64_t, uint32_t> regions_;  // of every input so far
  std::array<std::map<int64_t, Peak>, 2> peaks_;    // by the first line's binade
};

}  // namespace

void search_inputs(const InputSpace& space, std::span<const double> thresholds, Key key,
                   const AskInputs& ask) {
  Search(space, thresholds, key, ask).run();
}

}  // namespace opdiff
