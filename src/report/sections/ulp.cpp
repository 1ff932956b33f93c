// Each sweep's figures, and its errors by binade.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/page_section.h"
#include "report/ulp_rows.h"

namespace opdiff {
namespace {

// Beyond this exponent a binade is less than a pixel wide, and so many share a bar.
constexpr int kLastSingleBinade = 32;
constexpr int kBinadesPerBar = 16;

double three_digits(const Json& error) {
  return error.is_number()
             ? std::strtod(fmt::format("{:.3g}", error.get<double>()).c_str(), nullptr)
             : std::numeric_limits<double>::max();
}

// [sign, first exponent, binades, largest error, its operands]
Json bars_of(const Json& binades, const SweepLabel& label) {
  std::map<std::array<int, 3>, const Json*> worst;
  for (const Json& binade : binades) {
    const int exponent = binade.at("exponent");
    const bool single = exponent >= -kLastSingleBinade && exponent < kLastSingleBinade;
    const int width = single ? 1 : kBinadesPerBar;
    const Json*& kept = worst[{binade.at("sign").get<int>(), exponent & -width, width}];
    if (kept == nullptr || binade.at("max") > kept->at("max")) kept = &binade;
  }
  Json bars = Json::array();
  for (const auto& [place, binade] : worst) {
    bars.push_back({place[0], place[1], place[2], three_digits(binade->at("max")),
                    operands_text(binade->at("at"), label.operands)});
  }
  return bars;
}

class UlpSection : public PageSection {
  void add(const Row& row, bool) override {
    if (row.check != "ulp" || row.excluded) return;
    const SweepLabel label(row);
    Json item = {{"name", clipped(row.api + label.attributes)}, {"dtype", label.dtype},
                 {"verdict", name_of(row.outcome.verdict)},     {"id", id_text(row)},
                 {"message", clipped(row.outcome.message)},     {"passes", Json::array()}};
    if (const Json ulp = ulp_details(row.outcome); !ulp.is_null()) {
      item["exhaustive"] = ulp.at("exhaustive");
      item["facts"] = clipped_pairs(ulp_fields(ulp));
      for (const char* stage : {"forward", "backward"}) {
        const Json& found = ulp.at(stage);
        if (found.is_null()) continue;
        item["passes"].push_back({{"stage", stage},
                                  {"max", found.at("max")},
                                  {"bars", bars_of(found.at("binades"), label)}});
      }
    }
    items_.push_back(std::move(item));
  }

  Json data(const PageFacts& facts) override {
    std::ranges::stable_sort(items_, {}, [](const Json& item) { return item["name"]; });
    return page_table(items_, facts.bytes, std::identity());
  }

  std::vector<Json> items_;
};

}  // namespace

std::unique_ptr<PageSection> ulp_section() { return std::make_unique<UlpSection>(); }

}  // namespace opdiff
