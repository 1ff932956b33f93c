// The matrix, with a case for each way in which an operator stands in a dtype.
#include "report/matrix.h"

#include <algorithm>

#include "base/text.h"
#include "report/page_section.h"
#include "report/traits.h"

namespace opdiff {
namespace {

constexpr size_t kLongestInCell = 200;

struct CellExample {
  uint64_t id;
  std::string text;
  std::string check;
  std::string message;
};

class MatrixSection : public PageSection {
  void add(const Row& row, bool accepted) override {
    matrix_.add(row, accepted);
    const std::optional<Standing> standing = standing_of(row, accepted);
    // A finding's cases are in its group.
    if (!standing || is_finding(row.outcome)) return;
    const std::optional<Case> call = try_parse(row.text);
    CellExample example{row.id, shorten(row.text, kLongestInCell), row.check};
    const auto [kept, is_first] =
        examples_.try_emplace({*standing, operator_of(row), call ? main_dtype(*call) : ""});
    const auto order = [](const CellExample& one) {
      return std::tuple(one.check != "accuracy", one.text.size(), one.id);
    };
    if (!is_first && order(kept->second) < order(example)) return;
    if (row.outcome.verdict != Verdict::pass)
      example.message = shorten(headline(row.outcome), kLongestInCell);
    kept->second = std::move(example);
  }

  Json data(const PageFacts& facts) override {
    const std::vector<std::string_view> dtypes = matrix_.dtypes();
    const std::vector<std::string> checks = matrix_.checks();
    // A cell is [dtype, check, its standing, then each of its rows' standings with their number].
    Json table = page_table(matrix_.operators(), facts.bytes, [&](const auto& entry) {
      Json cells = Json::array();
      for (const auto& [key, cell] : entry.second) {
        Json& numbers = cells.emplace_back(Json::array(
            {std::ranges::find(dtypes, key.first) - dtypes.begin(),
             std::ranges::find(checks, key.second) - checks.begin(), int(cell.standing())}));
        for (size_t i = 0; i < cell.rows.size(); ++i) {
          if (cell.rows[i] == 0) continue;
          numbers.push_back(i);
          numbers.push_back(cell.rows[i]);
        }
      }
      return Json{{"operator", clipped(entry.first)}, {"cells", std::move(cells)}};
    });
    table["dtypes"] = dtypes;
    table["checks"] = Json::array();
    for (const std::string& check : checks) table["checks"].push_back(clipped(check));
    for (const StandingInfo& standing : kStandings) table["standings"].push_back(standing.name);
    const size_t left = facts.bytes - std::min(facts.bytes, embeddable(table).size());
    table["examples"] = page_table(examples_, left, [](const auto& entry) {
      const auto& [standing, name, dtype] = entry.first;
      const CellExample& example = entry.second;
      return Json::array({clipped(name), dtype, int(standing), clipped(example.check),
                          id_text(example.id), printable(example.text),
                          printable(example.message)});
    });
    return table;
  }

  Matrix matrix_;
  // By standing first, so that the least telling are the ones that do not fit.
  std::map<std::tuple<Standing, std::string, std::string_view>, CellExample> examples_;
};

}  // namespace

std::unique_ptr<PageSection> matrix_section() { return std::make_unique<MatrixSection>(); }

}  // namespace opdiff
