#include "kernel/ledger.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/hash.h"
#include "base/text.h"
#include "case/printer.h"

namespace opdiff {
namespace {

constexpr size_t kLongestComplaint = 120;

std::string shapes_text(const Case& call) {
  std::vector<std::string> shapes;
  for (const TensorSpec& tensor : call.tensors) {
    shapes.push_back(std::string(info(tensor.dtype).name) + shape_text(tensor.shape));
  }
  return shorten(fmt::format("{}", fmt::join(shapes, ", ")), kLongestComplaint);
}

// Of the variants that share a row, a failure speaks first and then a pass.
int rank_in_row(const Outcome& outcome) {
  return is_finding(outcome) ? 2 : outcome.verdict == Verdict::pass;
}

}  // namespace

void KernelTally::note(const std::string& text) {
  if (std::ranges::count(notes, text) == 0) notes.push_back(text);
}

void KernelTally::add(const Attempt& attempt, const KernelOptions& options) {
  const Fate fate = attempt.fate;
  dropped += fate == Fate::dropped;
  left_out += fate == Fate::left_out;
  if (fate != Fate::passed && fate != Fate::failed && fate != Fate::declined) return;

  Outcome outcome = attempt.outcome;
  if (fate == Fate::passed) {
    ++passed[chosen_as(attempt.variant.probe)];
    const bool for_scale = attempt.variant.probe == Probe::values;
    if (!attempt.excuse.empty() && !(for_scale && std::exchange(has_excuse_for_scale_, true)))
      note(attempt.excuse);
  } else {
    outcome.message = fmt::format("with {}: {}", attempt.name, outcome.message);
  }
  if (fate == Fate::declined) {
    declined.push_back(
        fmt::format("{} with {}: {}", shapes_text(attempt.call), attempt.name,
                    shorten(first_line(attempt.outcome.message), kLongestComplaint)));
    outcome.verdict = Verdict::unsupported;
  }
  if (fate == Fate::failed && !is_finding(outcome)) outcome.verdict = Verdict::error;

  const std::string text = print_case(attempt.call);
  const uint64_t id = row_id(hash_bytes(text), attempt.check);
  const std::string& api = attempt.call.api;
  Row& row = rows.try_emplace(id, Row{id, text, api, api, std::string(attempt.check),
                                      options.settings.device, outcome})
                 .first->second;
  row.seconds += attempt.seconds;
  if (rank_in_row(outcome) > rank_in_row(row.outcome)) row.outcome = std::move(outcome);
}

bool CostForecast::affords(int64_t extent) const {
  auto below = seconds_.upper_bound(extent);
  if (below == seconds_.begin()) return true;
  const auto [last, seconds] = *--below;
  // Attention's work grows with the square.
  double power = 1;
  if (const auto earlier = seconds_.upper_bound(last / 2); earlier != seconds_.begin()) {
    const auto [size, took] = *std::prev(earlier);
    if (took > 0)
      power =
          std::clamp(std::log(seconds / took) / std::log(double(last) / double(size)), 0.5, 2.0);
  }
  return seconds * std::pow(double(extent) / double(last), power) <= most_seconds_;
}

}  // namespace opdiff
