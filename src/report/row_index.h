// What a diff needs of each row of a store, looked up by id.
//
// A store has no index on its ids, and may be read-only or still growing. So this is a temporary
// database: SQLite sorts it on disk, and memory does not grow with the rows.
#pragma once

#include <vector>

#include "store/store.h"

namespace opdiff {

// An error or a time. Of two rows, those with the same key measure the same thing.
struct Measure {
  uint64_t key;
  double value;   // the largest absolute error, or the median time
  double second;  // the largest relative error, or the times' spread, or the most ulps allowed
  int64_t bad;
};
uint64_t measure_key(const TensorErrors& tensor);
uint64_t measure_key(Stage timed);

struct Digest {
  Outcome outcome;  // without its texts and tensors
  std::vector<Measure> measures;
  int64_t failures = 1;

  const Measure* find(uint64_t key) const;
};

class RowIndex {
 public:
  RowIndex();

  void add(const Row& row);
  // Between the last add() and the first find().
  void finish();
  std::optional<Digest> find(uint64_t id);
  int64_t size() const { return size_; }

 private:
  Database database_;
  Statement insert_;
  Statement select_;
  int64_t size_ = 0;
};

}  // namespace opdiff
