#include "run/resume.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "recording/archive.h"
#include "run/hunted.h"

namespace opdiff {

bool runs_check(const RunOptions& options, std::string_view check) {
  return std::ranges::count(options.checks, check) > 0;
}

void require_same_settings(const Store& store, const Provenance& provenance) {
  std::vector<Difference> found = differences(stored_provenance(store), provenance);
  std::erase_if(found, [](const Difference& one) { return one.in_code; });
  if (found.empty()) return;
  throw NeedsAnotherStore(
      fmt::format("cannot resume {}: {}. Restore that, choose another --out, or add --fresh",
                  store.folder().string(), changes_text(found)));
}

std::string set_aside_if_stale(Store& store, const Provenance& provenance, bool fresh) {
  if (!store.has_rows()) return "";
  const std::vector<Difference> found =
      fresh ? std::vector<Difference>() : differences(stored_provenance(store), provenance);
  if (!fresh && found.empty()) return "";
  return fmt::format("Starting afresh{}{}. The earlier verdicts are in {}", fresh ? "" : ": ",
                     changes_text(found), store.set_aside().string());
}

RerunRules::RerunRules(const RunOptions& options, const Store& store) : options_(options) {
  if (!store.has_rows()) return;
  // 0 stands for what the machine has, which may be more or less than any figure.
  const double before = std::strtod(store.meta("memory").value_or("0").c_str(), nullptr);
  more_memory_ =
      options.memory_bytes == 0 ? before != 0 : std::round(options.memory_bytes) > before;
  if (runs_check(options, "record")) recorded_ = recorded_cases(options.settings);
  if (holds_hunt(store)) {
    store.for_each_row([&](const Row& row) {
      if (is_partial(row.outcome)) lacking_.insert(row.id);
    });
  }
  if (!runs_check(options, "replay")) return;
  store.for_each_row(
      [&](const Row& row) {
        if (lacks_recording(row)) lacking_.insert(row.id);
      },
      "verdict != 'pass'");
}

bool RerunRules::must_rerun(const StoredVerdict& row, uint64_t identity) const {
  if (row.excluded || lacking_.contains(row.id)) return true;
  // There was no room, on the host or the device. To ask again costs next to nothing.
  if (row.verdict == Verdict::skipped) return row.stage == Stage::inputs;
  if (row.verdict == Verdict::oom) return more_memory_;
  if (row.verdict == Verdict::timeout) return row.seconds < options_.timeout_seconds;
  const bool was_recorded = row.verdict != Verdict::crash && row.stage != Stage::parse &&
                            row.stage != Stage::inputs && row.id == row_id(identity, "record");
  return recorded_ && was_recorded && !recorded_->contains(identity);
}

void RerunRules::record_limits(Store& store) const {
  store.set_meta("memory", fmt::format("{}", std::round(options_.memory_bytes)));
}

SuspectRows::SuspectRows(Store& store) : store_(store) {
  std::istringstream ids(store.meta("doubted").value_or(""));
  for (uint64_t id = 0; ids >> std::hex >> id;) inherited_.insert(id);
}

void SuspectRows::raise(uint64_t id) {
  raised_.insert(id);
  changed_ = true;
}

void SuspectRows::clear(uint64_t id) { changed_ |= !raised_.extract(id).empty(); }

void SuspectRows::save() {
  if (!std::exchange(changed_, false)) return;
  std::set<uint64_t> all = inherited_;
  all.insert(raised_.begin(), raised_.end());
  std::string ids;
  for (const uint64_t id : all) ids += id_text(id) + ' ';
  store_.set_meta("doubted", ids);
}

}  // namespace opdiff
