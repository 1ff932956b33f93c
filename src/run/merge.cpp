#include "run/merge.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "run/hunted.h"
#include "run/resume.h"
#include "run/stored_sources.h"
#include "store/provenance.h"
#include "store/shard.h"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse_merge(const std::vector<Difference>& found, const fs::path& first,
                               const fs::path& second) {
  throw UserError("cannot merge runs with different settings or code: " +
                  contrast(found, "in " + first.string(), "in " + second.string()));
}

// Each is held against all that differ in text: the first may not know a framework of the others.
Provenance common_provenance(const std::vector<fs::path>& folders) {
  std::map<std::string, std::pair<Provenance, fs::path>> distinct;
  Provenance common;
  for (const fs::path& folder : folders) {
    const Provenance own = stored_provenance(Store::open(folder));
    for (const auto& [text, other] : distinct) {
      const std::vector<Difference> found = differences(other.first, own);
      if (!found.empty()) refuse_merge(found, other.second, folder);
    }
    distinct.try_emplace(own.settings + own.plugins + own.environment, own, folder);
    common = joined(common, own);
  }
  return common;
}

class Merger {
 public:
  explicit Merger(Store& out) : out_(out) {}

  // For all runs before any one's rows: a shard that finishes meanwhile must not count as whole.
  void take_notes(const Store& run) {
    for (const StoredShard& shard : shards_in(run)) shards_.push_back(shard);
    for (Source& source : run.sources()) {
      if (!source.relative.empty()) {
        source.relative = fs::path(source.name).lexically_relative(fs::canonical(out_.folder()));
      }
      join_source(sources_, std::move(source));
    }
    starting_ |= is_starting(run);
    if (holds_hunt(run)) {
      HuntPlaces& places = hunt_ ? *hunt_ : hunt_.emplace(hunt_places(out_));
      for (const auto& [api, place] : hunt_places(run)) {
        places[api] = {std::max(places[api].line, place.line),
                       std::max(places[api].account, place.account)};
      }
      if (hunt_gap_.empty()) hunt_gap_ = hunt_gap(run);
    }
    if (!run.has_rows()) return;
    for (const char* key : {"opdiff", "known", "known_file"}) {
      if (const auto value = run.meta(key)) out_.set_meta(key, *value);
    }
  }

  void store_notes() {
    replace_sources(out_, std::move(sources_));
    std::vector<StoredShard> shards = shards_;
    for (const StoredShard& earlier : shards_in(out_)) {
      const auto is_superseded = [&](const StoredShard& other) {
        return other.shard == earlier.shard && other.whole != earlier.whole;
      };
      if (std::ranges::none_of(shards_, is_superseded)) shards.push_back(earlier);
    }
    std::stable_partition(shards.begin(), shards.end(), [](auto& s) { return !s.finished; });
    for (const StoredShard& shard : shards) record_shard(out_, shard);
    out_.set_meta("merged", "1");
    mark_starting(out_, starting_);
    if (hunt_) record_hunt(out_, *hunt_, hunt_gap_);
    for (const StoredVerdict& row : out_.verdicts()) {
      held_[row.id] = {row.place, row.verdict, row.excluded ? earlier_exclusion : earlier_verdict};
    }
  }

  void take_rows(const Store& run) {
    run.for_each_row([&](const Row& row) {
      const Rank rank = row.excluded ? exclusion : is_finding(row.outcome) ? finding : verdict;
      Held& held = held_[row.id];
      differing_ += std::min(rank, held.rank) >= verdict && held.verdict != row.outcome.verdict;
      if (rank > held.rank) held = {out_.add(row, held.place), row.outcome.verdict, rank};
    });
  }

  Merged finish(std::string news) {
    close_sources(out_);
    out_.commit();
    return {std::ssize(held_), differing_, std::move(news)};
  }

 private:
  enum Rank : uint8_t { none, earlier_exclusion, exclusion, earlier_verdict, verdict, finding };
  struct Held {
    int64_t place = 0;
    Verdict verdict = Verdict::pass;
    Rank rank = none;
  };

  Store& out_;
  std::unordered_map<uint64_t, Held> held_;
  std::vector<StoredShard> shards_;
  std::vector<Source> sources_;
  bool starting_ = false;
  std::optional<HuntPlaces> hunt_;
  std::string hunt_gap_;
  int64_t differing_ = 0;
};

}  // namespace

Merged merge_stores(const std::vector<fs::path>& folders, const fs::path& out) {
  // Before a folder is made for a merge that cannot happen.
  const Provenance common = common_provenance(folders);
  Store store = Store::open_for_writing(out);
  std::vector<Difference> found = differences(common, stored_provenance(store));
  std::erase_if(found, [](const Difference& one) { return one.in_code; });
  if (!found.empty()) refuse_merge(found, folders[0], out);
  const std::string news = set_aside_if_stale(store, common, /*fresh=*/false);
  record_provenance(store, common);

  std::vector<fs::path> others = folders;
  std::erase_if(others, [&](const fs::path& folder) { return fs::equivalent(folder, out); });
  Merger merger(store);
  for (const fs::path& folder : others) merger.take_notes(Store::open(folder));
  merger.store_notes();
  for (const fs::path& folder : others) merger.take_rows(Store::open(folder));
  return merger.finish(news);
}

}  // namespace opdiff
