#include "report/row_index.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "report/details.h"
#include "report/ulp_rows.h"
#include "verdict/failures.h"

namespace opdiff {
namespace {

// Its file has no name once it is open, so nothing is left behind, however the process ends.
Database temporary_database() {
  std::string name = std::filesystem::temp_directory_path() / "opdiff-diff-XXXXXX";
  if (!Fd(mkstemp(name.data()))) throw_errno("cannot create " + name);
  Database database(name, Database::write);
  database.execute(
      "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16000; BEGIN;"
      "CREATE TABLE rows (id INTEGER, verdict, kind, stage, side, outputs, gradients, measures,"
      " reason, failures)");
  unlink(name.c_str());
  return database;
}

template <class Enum>
std::optional<int> number_of(std::optional<Enum> value) {
  return value ? std::optional(static_cast<int>(*value)) : std::nullopt;
}

template <class Enum>
std::optional<Enum> enum_at(const Statement& row, int column) {
  return row.is_null(column) ? std::nullopt : std::optional(static_cast<Enum>(row.integer(column)));
}

}  // namespace

uint64_t measure_key(const TensorErrors& tensor) {
  return hash_bytes(tensor.name, hash_bytes(tensor.leg, measure_key(tensor.stage)));
}

uint64_t measure_key(Stage timed) { return static_cast<uint64_t>(timed); }

const Measure* Digest::find(uint64_t key) const {
  const auto found = std::ranges::find(measures, key, &Measure::key);
  return found == measures.end() ? nullptr : &*found;
}

RowIndex::RowIndex()
    : database_(temporary_database()),
      insert_(database_.prepare("INSERT INTO rows VALUES (?,?,?,?,?,?,?,?,?,?)")),
      select_(database_.prepare("SELECT * FROM rows WHERE id = ?")) {}

void RowIndex::add(const Row& row) {
  const Outcome& outcome = row.outcome;
  std::string bytes;
  const auto pack = [&](const Measure& measure) {
    bytes.append(reinterpret_cast<const char*>(&measure), sizeof measure);
  };
  for (const TensorErrors& tensor : outcome.tensors) {
    pack({measure_key(tensor), tensor.absolute, tensor.relative, tensor.bad});
  }
  for (const StageTimes& times : times_of(row).stages) {
    pack({measure_key(times.stage), times.subject.median, times.subject.spread, 0});
  }
  std::ranges::for_each(ulp_measures(outcome), pack);
  insert_
      .with(std::bit_cast<int64_t>(row.id), static_cast<int>(outcome.verdict),
            number_of(outcome.kind), number_of(outcome.stage), number_of(outcome.side),
            outcome.outputs_compared, outcome.gradients_compared, bytes, number_of(outcome.reason),
            int(failures_of(outcome).size()))
      .step();
  ++size_;
}

void RowIndex::finish() { database_.execute("CREATE INDEX by_id ON rows (id)"); }

std::optional<Digest> RowIndex::find(uint64_t id) {
  if (!select_.with(std::bit_cast<int64_t>(id)).step()) return std::nullopt;
  const std::string_view bytes = select_.text(7);
  Digest digest{{static_cast<Verdict>(select_.integer(1)), enum_at<Kind>(select_, 2),
                 enum_at<Stage>(select_, 3), enum_at<Side>(select_, 4), "", int(select_.integer(5)),
                 int(select_.integer(6))},
                std::vector<Measure>(bytes.size() / sizeof(Measure))};
  digest.outcome.reason = enum_at<Reason>(select_, 8);
  digest.failures = select_.integer(9);
  if (!bytes.empty()) std::memcpy(digest.measures.data(), bytes.data(), bytes.size());
  return digest;
}

}  // namespace opdiff
