#include "run/stored_sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/text.h"
#include "checks/checks.h"
#include "run/hunted.h"
#include "store/session_store.h"
#include "store/shard.h"

namespace opdiff {
namespace {

bool is_file(const Source& source) { return !source.relative.empty(); }

// A whole file supersedes its shards.
bool supersedes(const Source& later, const Source& earlier) {
  const bool same_input =
      later.name == earlier.name || (is_file(later) && later.relative == earlier.relative);
  return same_input && (later.shard == earlier.shard || (later.shard.empty() && is_file(later)));
}

bool any_holds(const std::vector<Source>& sources, uint64_t identity) {
  return std::ranges::any_of(sources, [&](const Source& source) {
    return std::ranges::binary_search(source.cases, identity);
  });
}

// A case that has left an input.
struct Departure {
  uint64_t identity;
  bool from_file;
};

int64_t remove_rows(Store& store, const std::vector<Departure>& departures) {
  if (departures.empty()) return 0;
  const std::vector<StoredVerdict> stored = store.verdicts();
  std::set<int64_t> places;
  for (const auto& [identity, from_file] : departures) {
    for (const Check& check : all_checks()) {
      const StoredVerdict* row = find_verdict(stored, row_id(identity, check.name));
      if (row != nullptr && (from_file || row->stage == Stage::parse)) places.insert(row->place);
    }
  }
  for (const int64_t place : places) store.remove(place);
  return std::ssize(places);
}

std::string missing_rows(const Store& store) {
  const std::vector<Source> sources = store.sources(/*only_unfinished=*/true);
  if (sources.empty()) return "";
  const std::vector<StoredVerdict> stored = store.verdicts();
  std::vector<uint64_t> missing;
  std::vector<std::string> names;
  for (const Source& source : sources) {
    const size_t before = missing.size();
    for (const std::string& check : source.unfinished) {
      for (const uint64_t identity : source.cases) {
        const uint64_t id = row_id(identity, check);
        if (find_verdict(stored, id) == nullptr) missing.push_back(id);
      }
    }
    if (missing.size() > before) names.push_back(source.name == "-" ? "<stdin>" : source.name);
  }
  if (missing.empty()) return "";
  std::ranges::sort(missing);
  const int64_t count = std::unique(missing.begin(), missing.end()) - missing.begin();
  return fmt::format("{} of {} {} missing, since the run of {}{} was stopped or is still going",
                     with_commas(count), counted(count + std::ssize(stored), "verdict"),
                     count == 1 ? "is" : "are", names[0], names.size() > 1 ? " and others" : "");
}

}  // namespace

Source source_at(const std::string& path, const std::filesystem::path& store_folder) {
  namespace fs = std::filesystem;
  if (path == kGivenLines) return {path};
  // /dev/stdin is a plain file when the shell has redirected it.
  if (path == "-" || path == "/dev/stdin" || !fs::is_regular_file(path)) return {"-"};
  const fs::path file = fs::canonical(fs::absolute(path).parent_path()) / fs::path(path).filename();
  return {file, file.lexically_relative(fs::canonical(store_folder))};
}

void join_source(std::vector<Source>& sources, Source source) {
  const auto same = std::ranges::find_if(sources, [&](const Source& other) {
    return other.name == source.name && other.shard == source.shard;
  });
  if (same == sources.end()) return sources.push_back(std::move(source));
  std::vector<uint64_t> both;
  std::ranges::set_union(same->cases, source.cases, std::back_inserter(both));
  same->cases = std::move(both);
  same->unfinished.merge(source.unfinished);
}

Replaced replace_sources(Store& store, std::vector<Source> present, bool keep_slips) {
  Replaced replaced;
  std::vector<Source> others;
  std::vector<Departure> departures;
  // Without a row, they are those of a start that failed.
  for (Source& earlier : store.has_rows() ? store.sources() : std::vector<Source>()) {
    const auto later = std::ranges::find_if(
        present, [&](const Source& source) { return supersedes(source, earlier); });
    if (later == present.end()) {
      others.push_back(std::move(earlier));
      continue;
    }
    replaced.shards |= later->shard != earlier.shard;
    if (is_file(earlier)) later->unfinished.merge(earlier.unfinished);
    if (!is_file(earlier) && keep_slips) continue;
    for (const uint64_t identity : earlier.cases) {
      if (std::ranges::binary_search(later->cases, identity)) continue;
      departures.push_back({identity, is_file(earlier)});
    }
  }
  std::ranges::move(others, std::back_inserter(present));
  std::erase_if(departures, [&](const Departure& one) { return any_holds(present, one.identity); });
  replaced.rows = remove_rows(store, departures);
  store.set_sources(present);
  return replaced;
}

void close_sources(Store& store) {
  const std::vector<StoredVerdict> stored = store.verdicts();
  std::vector<Source> sources = store.sources();
  for (Source& source : sources) {
    std::erase_if(source.unfinished, [&](const std::string& check) {
      return std::ranges::all_of(source.cases, [&](uint64_t identity) {
        return find_verdict(stored, row_id(identity, check)) != nullptr;
      });
    });
  }
  store.set_sources(sources);
}

void mark_starting(Store& store, bool starting) {
  starting ? store.set_meta("starting", "1") : store.erase_meta("starting");
}

bool is_starting(const Store& store) { return store.meta("starting").has_value(); }

std::vector<std::string> gaps_of(const Store& store) {
  std::vector<std::string> gaps;
  if (is_starting(store)) {
    gaps.emplace_back(store.has_rows() ? "the latest run has not got as far as its cases, so these "
                                         "verdicts may be those of other cases or code"
                                       : "the run has not got as far as its cases");
  }
  if (is_unfinished_session(store)) gaps.emplace_back("pytest was stopped or is still going");
  if (std::string rows = missing_rows(store); !rows.empty()) gaps.push_back(std::move(rows));
  if (std::string gap = hunt_gap(store); !gap.empty()) gaps.push_back(std::move(gap));
  // One shard is whole by itself, until it is merged.
  for (std::string& gap : gaps_in(shards_in(store), store.meta("merged").has_value())) {
    gaps.push_back(std::move(gap));
  }
  return gaps;
}

}  // namespace opdiff
