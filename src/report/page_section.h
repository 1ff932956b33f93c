// A tab of the HTML report. It has a file in sections/, which gathers its data; one of the same
// name in page/sections/, which draws it; and a row in html.cpp.
#pragma once

#include <memory>

#include "base/json.h"
#include "report/details.h"
#include "report/show.h"
#include "report/summary.h"

namespace opdiff {

struct PageFacts {
  const Summary& summary;
  const NextSteps& next_steps;
  size_t bytes;  // the most that the section's data may take
};

class PageSection {
 public:
  virtual ~PageSection() = default;
  // Every row of the store. `accepted` is whether a known finding accepts it.
  virtual void add(const Row& /*row*/, bool /*accepted*/) {}
  // A page_table(), with any further members that the script needs.
  virtual Json data(const PageFacts& facts) = 0;
};

inline constexpr size_t kLongestPageText = 4000;
// Printable, and no longer than that.
std::string clipped(std::string_view text);
// JSON without a "<", so that nothing can end the script element that holds it.
std::string embeddable(const Json& value);
// A dozen at most.
Json first_names(const std::set<std::string>& names);
Json clipped_pairs(const Fields& fields);

// {"total": ..., "rows": the first items that fit in `bytes`}.
template <class Items, class Convert>
Json page_table(const Items& items, size_t bytes, Convert convert) {
  Json rows = Json::array();
  for (const auto& item : items) {
    Json row = convert(item);
    const size_t size = embeddable(row).size() + 1;
    if (size > bytes) break;
    bytes -= size;
    rows.push_back(std::move(row));
  }
  return {{"total", items.size()}, {"rows", std::move(rows)}};
}

std::unique_ptr<PageSection> findings_section();
std::unique_ptr<PageSection> matrix_section();
std::unique_ptr<PageSection> missing_section();
std::unique_ptr<PageSection> refused_section();
std::unique_ptr<PageSection> speed_section();
std::unique_ptr<PageSection> ulp_section();

}  // namespace opdiff
