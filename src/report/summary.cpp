#include "report/summary.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "report/escape.h"

namespace opdiff {
namespace {

constexpr size_t kLongestDetail = 240;

}  // namespace

Summary::Summary(const Store& store, const Options& options)
    : folder_(store.folder()), known_(Known::of(store, options.known_file)) {
  Grouper grouper;
  store.for_each_row([&](const Row& row) {
    const std::string& reason = known_.match(row);
    if (options.wanted && !options.wanted(row)) return;
    if (options.also_visit) options.also_visit(row, !reason.empty());
    ++by_verdict_[static_cast<size_t>(row.outcome.verdict)];
    const bool finding = is_finding(row.outcome);
    fails_ |= reason.empty() && (finding || options.fail_on.contains(row.outcome.verdict));
    if (!finding) return;
    ++findings_;
    accepted_ += !reason.empty();
    grouper.add(row, reason);
  });
  groups_ = std::move(grouper).ranked();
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

std::vector<std::string> Summary::stale_entries() const {
  std::vector<std::string> remarks;
  // Those that the run has disproved matter more than those that a shard has not met.
  for (const bool met : {true, false}) {
    for (const Known::Entry& entry : known_.entries()) {
      if (entry.matched > 0 || (entry.concerned > 0) != met) continue;
      remarks.push_back(fmt::format("{} no longer matches ({} checked): {}", entry.place,
                                    met ? counted(entry.concerned, "case") : "no such case",
                                    first_line(entry.reason)));
    }
  }
  return remarks;
}

void Summary::print(Terminal& terminal, size_t most_groups) const {
  terminal.print_line();
  for (size_t i = 0; i < kVerdictNames.size(); ++i) {
    const Style style = by_verdict_[i] == 0 ? Style::dim : style_of(static_cast<Verdict>(i));
    terminal.print_line(terminal.styled(
        fmt::format("  {:<12}{:>10}", kVerdictNames[i], with_commas(by_verdict_[i])), style));
  }

  const auto mention_rest = [&](size_t total, std::string_view noun) {
    if (total <= most_groups) return;
    terminal.print_line(terminal.styled(fmt::format("and {}; opdiff show {} lists them all",
                                                    counted(int64_t(total - most_groups), noun),
                                                    shell_word(folder_))));
  };
  if (!groups_.empty()) {
    terminal.print_line("\n" + terminal.styled("Findings by cause", Style::bold));
  }
  for (size_t i = 0; i < std::min(groups_.size(), most_groups); ++i) {
    print_group(terminal, groups_[i]);
  }
  mention_rest(groups_.size(), "more group");

  const std::vector<std::string> stale = stale_entries();
  if (!stale.empty()) terminal.print_line();
  for (size_t i = 0; i < std::min(stale.size(), most_groups); ++i) {
    terminal.print_line(terminal.styled(stale[i], Style::yellow));
  }
  mention_rest(stale.size(), "more such line");
}

void print_group(Terminal& terminal, const Group& group, std::string_view label_heading) {
  const auto detail = [&](const std::string& text, Style style) {
    if (text.empty()) return;
    terminal.print_line("    " + terminal.styled(shorten(first_line(text), kLongestDetail), style));
  };
  const bool accepted = label_heading == "known" && !group.label.empty();
  terminal.print_line(fmt::format(
      "{} {}, {}", terminal.styled(id_text(group.smallest.id), Style::dim),
      terminal.styled(title_of(group), accepted ? Style::dim : style_of(group.cause.verdict)),
      counted(group.count, "case")));
  detail(group.smallest.text, Style::plain);
  detail(group.note.empty() ? gist_of(group) : group.note, Style::dim);
  if (!group.contrast.empty()) detail("all have " + group.contrast, Style::plain);
  if (!group.label.empty()) detail(fmt::format("{}: {}", label_heading, group.label), Style::plain);
}

}  // namespace opdiff
