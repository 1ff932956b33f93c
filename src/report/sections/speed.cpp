// The subject's time over the reference's, by operator, stage and size.
#include <algorithm>
#include <cmath>

#include "report/page_section.h"

namespace opdiff {
namespace {

// The least elements of each class of size.
constexpr std::array<double, 4> kSizes = {0, 1e3, 1e5, 1e7};

struct Ratios {
  int64_t count = 0;
  double log_sum = 0;
  double worst = 0;
  uint64_t worst_id = 0;
};
using Speeds = std::map<std::pair<std::string, Stage>, std::array<Ratios, kSizes.size()>>;

Json speed_json(const Speeds::value_type& entry) {
  const auto rounded = [](double ratio) { return std::round(ratio * 1e4) / 1e4; };
  Json cells = Json::array();
  for (const Ratios& ratios : entry.second) {
    Json& cell = cells.emplace_back();
    if (ratios.count == 0) continue;
    cell["ratio"] = rounded(std::exp(ratios.log_sum / double(ratios.count)));
    cell["count"] = ratios.count;
    cell["worst"] = rounded(ratios.worst);
    cell["id"] = id_text(ratios.worst_id);
  }
  return {{"operator", clipped(entry.first.first)},
          {"stage", name_of(entry.first.second)},
          {"cells", cells}};
}

class SpeedSection : public PageSection {
  void add(const Row& row, bool) override {
    const Times times = times_of(row);
    const auto size = std::count_if(kSizes.begin() + 1, kSizes.end(),
                                    [&](double least) { return times.elements >= least; });
    for (const StageTimes& stage : times.stages) {
      if (stage.reference.median <= 0) continue;
      const double ratio = stage.subject.median / stage.reference.median;
      Ratios& ratios = speeds_[{operator_of(row), stage.stage}][size];
      ++ratios.count;
      ratios.log_sum += std::log(ratio);
      if (ratio > ratios.worst) std::tie(ratios.worst, ratios.worst_id) = std::pair(ratio, row.id);
    }
  }

  Json data(const PageFacts& facts) override {
    Json table = page_table(speeds_, facts.bytes, speed_json);
    table["sizes"] = kSizes;
    return table;
  }

  Speeds speeds_;
};

}  // namespace

std::unique_ptr<PageSection> speed_section() { return std::make_unique<SpeedSection>(); }

}  // namespace opdiff
