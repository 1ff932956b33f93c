#include "report/html.h"

#include <cctype>

#include "base/text.h"
#include "report/page_section.h"

namespace opdiff {
namespace {

constexpr size_t kNoteBytes = 100'000;

struct SectionRow {
  const char* id;  // as its script has it
  std::unique_ptr<PageSection> (*make)();
  size_t bytes;  // and whatever the sections before it have left
};
// In the order of the tabs. With the notes, the shares stay under 10 MB.
constexpr auto kSections = std::to_array<SectionRow>({
    {"findings", findings_section, 4'400'000},
    {"matrix", matrix_section, 2'600'000},
    {"missing", missing_section, 500'000},
    {"refused", refused_section, 500'000},
    {"speed", speed_section, 500'000},
    {"ulp", ulp_section, 500'000},
});

}  // namespace

std::string html_report(const Store& store, const std::string& known_file) {
  std::vector<std::unique_ptr<PageSection>> sections;
  sections.reserve(kSections.size());
  for (const SectionRow& row : kSections) sections.push_back(row.make());
  const auto visit = [&](const Row& row, bool accepted) {
    for (const auto& section : sections) section->add(row, accepted);
  };
  const Summary summary(store, {.known_file = known_file, .also_visit = visit});
  const NextSteps next_steps(store);

  Json data;
  data["run"] = clipped(store.folder().string());
  std::string headline = summary.headline();
  headline[0] = static_cast<char>(std::toupper(headline[0]));
  data["headline"] = headline;
  data["warnings"] = page_table(summary.warnings(), kNoteBytes, clipped);
  data["slips"] = page_table(summary.slips().first(), 2 * kNoteBytes, [](const Slips::Slip& slip) {
    return Json::array({clipped(slip.text), clipped(slip.why)});
  });
  data["slips"]["total"] = summary.slips().count();
  data["reasons"] = page_table(summary.reasons(), kNoteBytes, [](const Reasons::Reason& reason) {
    return Json::array({name_of(reason.verdict), reason.count, clipped(reason.example)});
  });
  data["provenance"] = clipped_pairs(provenance_of(store));
  for (size_t i = 0; i < kVerdictNames.size(); ++i) {
    data["verdicts"][std::string(kVerdictNames[i])] = summary.count(static_cast<Verdict>(i));
  }
  data["stale"] = page_table(summary.stale_entries(), 2 * kNoteBytes, clipped);
  size_t bytes = 0;
  for (size_t i = 0; i < kSections.size(); ++i) {
    bytes += kSections[i].bytes;
    Json section = sections[i]->data({summary, next_steps, bytes});
    bytes -= std::min(bytes, embeddable(section).size());
    data["sections"][kSections[i].id] = std::move(section);
  }

  constexpr std::string_view kSlot = "{{data}}";
  std::string page(kPage);
  return page.replace(page.find(kSlot), kSlot.size(), embeddable(data));
}

bool is_html_report(std::string_view start) {
  return start.starts_with("<!doctype html>") && contains(start, "<title>opdiff report</title>");
}

}  // namespace opdiff
