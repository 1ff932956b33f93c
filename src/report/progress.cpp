#include "report/progress.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"

namespace opdiff {
namespace {

constexpr double kBarSeconds = 0.1;
constexpr double kPlainSeconds = 10;
constexpr size_t kLongestShown = 300;
constexpr int kMostShownPerCause = 3;

}  // namespace

void Progress::importing() {
  if (terminal_.interactive()) terminal_.show_status("Importing the frameworks...");
}

void Progress::planned(const RunPlan& plan) {
  plan_ = plan;
  std::string line = counted(plan.cases, "case");
  if (plan.repeats > 0) line += fmt::format(" ({} dropped)", counted(plan.repeats, "duplicate"));
  if (plan.stored > 0) {
    line += fmt::format(", {} already stored, {} to do", counted(plan.stored, "verdict"),
                        with_commas(plan.to_do));
  }
  if (plan.to_do > 0 && plan.workers > 0) line += ", " + counted(plan.workers, "worker");
  terminal_.print_line(line);
  if (plan.others > 0) {
    terminal_.print_line(
        fmt::format("Also counted: {} of other cases or checks; --fresh leaves those out",
                    counted(plan.others, "stored verdict")));
  }
}

void Progress::started() {
  // Not before: verdicts that the run sets aside, or that refuse it, keep their own list.
  known_.save_in(store_);
  started_ = last_settled_ = shown_ = now();
}

void Progress::settled(const Row& row) {
  ++done_;
  last_settled_ = now();
  const Outcome& outcome = row.outcome;
  if (outcome.stage == Stage::parse) terminal_.print(outcome.message);
  if (!is_finding(outcome)) return;
  ++findings_;
  // The summary has the rest.
  if (!known_.match(row).empty() || causes_.add(row).count > kMostShownPerCause) return;
  const std::string check = row.check == "accuracy" ? "" : row.check + ": ";
  terminal_.print_line(
      fmt::format("{} {} {}\n    {}",
                  terminal_.styled(check + verdict_phrase(outcome), style_of(outcome.verdict)),
                  terminal_.styled(id_text(row.id), Style::dim),
                  terminal_.styled(shorten(row.text, kLongestShown)),
                  terminal_.styled(shorten(headline(outcome), kLongestShown), Style::dim)));
}

void Progress::tick() {
  if (now() - shown_ < (terminal_.interactive() ? kBarSeconds : kPlainSeconds)) return;
  shown_ = now();
  const std::string text = figures();
  if (!terminal_.interactive()) {
    terminal_.print_line(text);
    return;
  }
  const int64_t cells = std::clamp<int64_t>(terminal_.width() - 70, 5, 40);
  const int64_t filled =
      share_ ? int64_t(double(cells) * *share_) : cells * done_ / std::max<int64_t>(plan_.to_do, 1);
  terminal_.show_status(fmt::format("[{:<{}}] {}", std::string(filled, '='), cells, text));
}

std::string Progress::figures() const {
  if (share_) {
    return fmt::format("{}/{}  {:.1f}%  {} left  {}", with_commas(done_), with_commas(plan_.to_do),
                       100 * *share_,
                       *share_ > 0 ? human_duration((now() - started_) * (1 / *share_ - 1)) : "?",
                       counted(findings_, "finding"));
  }
  const double rate = double(done_) / (now() - started_);
  const std::optional<double> seconds = plan_.seconds_left();
  const std::string left = seconds ? human_duration(*seconds) : "?";
  return fmt::format("{}/{}  {}/s  {} left  {}", with_commas(done_), with_commas(plan_.to_do),
                     rate < 10 ? fmt::format("{:.2f}", rate) : with_commas(int64_t(rate)), left,
                     counted(findings_, "finding"));
}

}  // namespace opdiff
