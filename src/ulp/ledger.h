// Keeps one direction's tally, and the results that the exact reference has yet to be asked about.
#pragma once

#include <cmath>

#include "ulp/asking.h"
#include "ulp/kinds.h"

namespace opdiff::screening {

// An error with a lower bound above `low`, or an upper one above `high`, may be a record.
struct RecordMarks {
  double low;
  double high;

  bool passed_by(double low_bound, double high_bound) const {
    return low_bound > low || high_bound > high;
  }
};

// What is proven of the largest error of some results.
class ProvenRecord {
 public:
  double at_least() const { return at_least_; }
  RecordMarks marks() const;
  // After an error has passed the marks. `proven` is then known to be reached.
  void note(double high_bound, double proven);

 private:
  double at_least_ = -1;
  int ties_ = 0;
};

struct OpenResult {
  ExactQuestion question;
  DType dtype;
  std::array<double, 2> result = {};
  // The value's enclosure.
  double lead = 0;
  double rest = 0;
  double radius = HUGE_VAL;
  double* error = nullptr;  // gets the reference's
  // If the screen has counted it: as what, the record that it may break, and its error's bound.
  std::optional<UlpKind> kind;
  const ProvenRecord* record = nullptr;
  double high = HUGE_VAL;
};

class UlpLedger {
 public:
  struct Account {
    UlpKind kind;
    UlpBin bin;
    ProvenRecord record;
  };

  explicit UlpLedger(const ExactAsker& asker) : asker_(asker) {}

  OperandsAre operands_are(const OperandParts& at) const;
  Account& account(UlpKind kind, const OperandParts& at);
  RecordMarks marks(const Account& account) const;

  // A counted result whose error has passed the marks.
  void nominate(OpenResult result, Account& account, double low_bound, double high_bound);
  // One that the reference is to count.
  void refer(const OpenResult& result);
  // Asks about all that are open.
  void settle();
  UlpTally take();

 private:
  struct Leader {
    double low_bound;
    ExactQuestion question;
  };

  void raise_records(const OpenResult& result, Account& account, double low_bound);
  void drop_beaten();
  void enter(const OpenResult& result, UlpKind kind, const ExactNumber& value);

  const ExactAsker& asker_;
  std::map<std::pair<UlpKind, int>, Account> accounts_;
  // The largest lower bounds, descending, and the record of the last of UlpTally::kWorst places.
  std::vector<Leader> leaders_;
  ProvenRecord last_place_;
  std::vector<OpenResult> open_;
  UlpTally tally_;  // without the bins
};

}  // namespace opdiff::screening
