#include "store/session_store.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "store/provenance.h"

namespace opdiff {
namespace {

constexpr std::string_view kSessionKey = "pytest";
constexpr std::string_view kUnfinished = "unfinished";

// Before it is opened for writing, which would bring its format up to date.
const std::filesystem::path& free_of_runs(const std::filesystem::path& folder) {
  if (!Store::exists(folder) || std::filesystem::is_empty(folder / "results.sqlite")) return folder;
  if (const Store store = Store::open(folder); store.has_rows() && !store.meta(kSessionKey)) {
    throw UserError(folder.string() + " holds a run of the opdiff command");
  }
  return folder;
}

}  // namespace

SessionStore::SessionStore(const std::filesystem::path& folder, uint64_t seed, bool keeps_only_last)
    : store_(Store::open_for_writing(free_of_runs(folder))), seed_(seed) {
  if (store_.has_rows()) {
    if (keeps_only_last) std::filesystem::remove_all(folder / "earlier");
    store_.set_aside();
  }
  store_.set_meta(kSessionKey, kUnfinished);
  record();
  store_.commit();
}

void SessionStore::record() {
  Provenance provenance = provenance_for({.seed = seed_});
  // No run has this for opdiff's code, so one that is given the folder starts afresh.
  provenance.environment =
      to_text(Json{{"versions", versions_}, {"code", {{"opdiff", kSessionKey}}}});
  record_provenance(store_, provenance);
}

void SessionStore::add(std::vector<Row> rows, const std::string& test, const std::string& rerun) {
  const uint64_t number = calls_[test]++;
  for (Row& row : rows) {
    // Two tests may check different callables of one name on the same shapes.
    row.id = hash_bytes(fmt::format("{} {} {}", row.id, number, test));
    add_text_detail(row.outcome.details, "test", test);
    add_text_detail(row.outcome.details, "pytest", rerun);
    store_.add(row);
  }
  store_.try_commit();
}

void SessionStore::note_version(const std::string& framework, const std::string& version) {
  if (versions_.try_emplace(framework, version).second) record();
}

void SessionStore::finish(bool whole) {
  if (whole) store_.set_meta(kSessionKey, "finished");
  store_.commit();
}

bool is_unfinished_session(const Store& store) { return store.meta(kSessionKey) == kUnfinished; }

std::string test_command(const Row& row) { return text_detail(row.outcome.details, "pytest"); }

}  // namespace opdiff
