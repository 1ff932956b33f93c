#include "run/merge.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "run/provenance.h"
#include "run/shard.h"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

// Each is held against all that differ in text: the first may not know a framework of the others.
void require_same_provenance(const std::vector<fs::path>& folders) {
  std::map<std::string, std::pair<Provenance, fs::path>> distinct;
  for (const fs::path& folder : folders) {
    const Provenance own = promised_by(Store::open(folder));
    for (const auto& [text, other] : distinct) {
      const std::vector<Difference> found = differences(other.first, own);
      if (found.empty()) continue;
      throw UserError("cannot merge runs with different settings: " +
                      contrast(found, "in " + other.second.string(), "in " + folder.string()));
    }
    distinct.try_emplace(own.settings + own.plugins + own.environment, own, folder);
  }
}

class Merger {
 public:
  explicit Merger(Store& out) : out_(out) {
    for (const StoredVerdict& row : out.verdicts()) {
      held_[row.id] = {row.place, row.verdict, row.excluded ? earlier_exclusion : earlier_verdict};
    }
  }

  void take(const Store& source) {
    // Before its rows: a shard that finishes meanwhile must not count as whole.
    for (const StoredShard& shard : shards_in(source)) shards_.push_back(shard);
    if (!source.has_rows()) return;
    record_provenance(out_, promised_by(source));
    for (const char* key : {"opdiff", "known", "known_file"}) {
      if (const auto value = source.meta(key)) out_.set_meta(key, *value);
    }
    source.for_each_row([&](const Row& row) { take(row); });
  }

  Merged finish() {
    std::vector<StoredShard> shards = shards_;
    for (const StoredShard& earlier : shards_in(out_)) {
      const auto supersedes = [&](const StoredShard& other) {
        return other.shard == earlier.shard && other.whole != earlier.whole;
      };
      if (std::none_of(shards_.begin(), shards_.end(), supersedes)) shards.push_back(earlier);
    }
    std::stable_partition(shards.begin(), shards.end(), [](auto& s) { return !s.finished; });
    for (const StoredShard& shard : shards) record_shard(out_, shard);
    out_.commit();
    return {std::ssize(held_), disputed_, gaps_in(shards)};
  }

 private:
  enum Rank : uint8_t { none, earlier_exclusion, exclusion, earlier_verdict, verdict, finding };
  struct Held {
    int64_t place = 0;
    Verdict verdict = Verdict::pass;
    Rank rank = none;
  };

  void take(const Row& row) {
    const Rank rank = row.excluded ? exclusion : is_finding(row.outcome) ? finding : verdict;
    Held& held = held_[row.id];
    disputed_ += std::min(rank, held.rank) >= verdict && held.verdict != row.outcome.verdict;
    if (rank > held.rank) held = {out_.add(row, held.place), row.outcome.verdict, rank};
  }

  Store& out_;
  std::unordered_map<uint64_t, Held> held_;
  std::vector<StoredShard> shards_;
  int64_t disputed_ = 0;
};

}  // namespace

Merged merge_stores(const std::vector<fs::path>& folders, const fs::path& out) {
  std::vector<fs::path> all = folders;
  if (Store::exists(out)) all.push_back(out);
  // Before a folder is made for a merge that cannot happen.
  require_same_provenance(all);
  Store store = Store::open_for_writing(out);
  Merger merger(store);
  for (const fs::path& folder : folders) {
    if (!fs::equivalent(folder, out)) merger.take(Store::open(folder));
  }
  return merger.finish();
}

}  // namespace opdiff
