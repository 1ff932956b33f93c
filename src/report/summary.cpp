#include "report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "base/escape.h"
#include "base/text.h"
#include "report/details.h"
#include "run/stored_sources.h"

namespace opdiff {
namespace {

constexpr size_t kLongestDetail = 240;

}  // namespace

Summary::Summary(const Store& store, const Options& options)
    : folder_(store.folder()),
      known_(Known::of(store, options.known_file)),
      gaps_(gaps_of(store)),
      warnings_(warnings_of(store, gaps_)) {
  Grouper grouper(options.list_all);
  store.for_each_row([&](const Row& row) {
    const bool wanted = !options.wanted || options.wanted(row);
    const std::string& reason = known_.match(row, [&](const Row& failure, const std::string& own) {
      if (wanted) grouper.add(failure, own);
    });
    if (!wanted) return;
    if (options.also_visit) options.also_visit(row, !reason.empty());
    ++by_verdict_[static_cast<size_t>(row.outcome.verdict)];
    const bool finding = is_finding(row.outcome);
    fails_ |= reason.empty() && (finding || options.fail_on.contains(row.outcome.verdict));
    if (!finding) {
      reason.empty() && is_slip(row) ? slips_.add(row) : reasons_.add(row);
      return;
    }
    ++findings_;
    accepted_ += !reason.empty();
  });
  groups_ = grouper.ranked();
  std::stable_partition(groups_.begin(), groups_.end(),
                        [](const Group& group) { return group.label.empty(); });
  contrast_with_passes(store, groups_);
}

std::string Summary::findings_phrase() const {
  std::string phrase = counted(findings_, "finding");
  if (findings_ > 0) phrase += " in " + counted(std::ssize(groups_), "group");
  if (accepted_ > 0) {
    phrase += fmt::format(" ({} known, {} new)", with_commas(accepted_),
                          with_commas(findings_ - accepted_));
  }
  return phrase;
}

std::string Summary::headline() const {
  std::string text = judged_anything() ? findings_phrase() : "nothing was checked";
  if (slips_.count() > 0) text += ", and " + slips_.phrase();
  return gaps_.empty() ? text : "incomplete run: " + text;
}

std::vector<std::string> Summary::stale_entries() const {
  std::vector<std::string> remarks;
  // Those that the run has disproved matter more than those that a shard has not met.
  for (const bool met : {true, false}) {
    for (const Known::Entry& entry : known_.entries()) {
      const int64_t concerned = known_.concerned(entry);
      if (entry.matched > 0 || (concerned > 0) != met) continue;
      remarks.push_back(fmt::format("{} no longer matches ({} checked): {}", entry.place,
                                    met ? counted(concerned, "case") : "no such case",
                                    first_line(entry.reason)));
    }
  }
  return remarks;
}

void Summary::print(Terminal& terminal, size_t most_groups) const {
  terminal.print_line();
  for (size_t i = 0; i < kVerdictNames.size(); ++i) {
    const Style style = by_verdict_[i] == 0 ? Style::dim : style_of(static_cast<Verdict>(i));
    terminal.print(fmt::format("  {:<12}{:>10}", kVerdictNames[i], with_commas(by_verdict_[i])),
                   style);
  }

  const std::vector<Reasons::Reason> commonest = reasons();
  if (!commonest.empty()) terminal.heading("Why cases were not judged");
  for (const auto& [verdict, count, example] : commonest) {
    terminal.print(
        fmt::format("  {:<12}{:>10}  {}", name_of(verdict), with_commas(count), example));
  }

  const auto mention_rest = [&](size_t total, std::string_view noun) {
    if (total <= most_groups) return;
    terminal.print(fmt::format("and {}; opdiff show {} lists them all",
                               counted(int64_t(total - most_groups), noun), shell_word(folder_)));
  };
  if (!groups_.empty()) terminal.heading("Findings by cause");
  for (size_t i = 0; i < std::min(groups_.size(), most_groups); ++i) {
    print_group(terminal, groups_[i]);
  }
  mention_rest(groups_.size(), "more group");

  const std::vector<std::string> stale = stale_entries();
  if (!stale.empty()) terminal.print_line();
  for (size_t i = 0; i < std::min(stale.size(), most_groups); ++i) {
    terminal.print(stale[i], Style::yellow);
  }
  mention_rest(stale.size(), "more such line");

  if (slips_.count() > 0) terminal.heading("Not checked: " + slips_.phrase());
  const size_t listed = std::min(slips_.first().size(), most_groups);
  for (const auto& [text, why] : std::span(slips_.first()).first(listed)) {
    terminal.print(fmt::format("  {}\n    {}", text, why), Style::yellow);
  }
  if (const int64_t rest = slips_.count() - int64_t(listed); rest > 0) {
    terminal.print(fmt::format("and {} more; opdiff export {} has them all", with_commas(rest),
                               shell_word(folder_)));
  }
  for (const std::string& warning : warnings_) terminal.heading(warning, Style::yellow);
}

void print_group(Terminal& terminal, const Group& group, std::string_view label_heading) {
  const auto detail = [&](const std::string& text, Style style) {
    if (text.empty()) return;
    terminal.print_line("    " + terminal.styled(shorten(first_line(text), kLongestDetail), style));
  };
  const bool accepted = label_heading == "known" && !group.label.empty();
  terminal.print_line(fmt::format(
      "{} {}, {}", terminal.styled(id_text(group.smallest), Style::dim),
      terminal.styled(title_of(group), accepted ? Style::dim : style_of(group.symptom.verdict)),
      counted(group.cases, "case")));
  detail(group.smallest.text, Style::plain);
  detail(group.note.empty() ? gist_of(group) : group.note, Style::dim);
  if (const std::string reach = reach_of(group); !reach.empty())
    detail("also " + reach, Style::plain);
  if (!group.contrast.empty()) detail("all have " + group.contrast, Style::plain);
  if (!group.label.empty()) detail(fmt::format("{}: {}", label_heading, group.label), Style::plain);
}

}  // namespace opdiff
