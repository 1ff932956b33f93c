#pragma once

#include "report/terminal.h"
#include "run/run.h"

namespace opdiff {

// Shows a run as it goes: findings and bad lines when they occur, and a bar with the rate and the
// time left, or a plain line now and then where the output is not a terminal.
class Progress : public RunObserver {
 public:
  explicit Progress(Terminal& terminal) : terminal_(terminal) {}

  void planned(const RunPlan& plan) override;
  void started() override;
  void settled(const Row& row) override;
  void tick() override;

  // Since the workers began.
  double seconds() const;
  int64_t done() const { return done_; }

 private:
  std::string figures() const;

  Terminal& terminal_;
  RunPlan plan_;
  int64_t done_ = 0;
  int64_t findings_ = 0;
  double started_ = 0;
  double last_settled_ = 0;
  double shown_ = 0;
};

// "mismatch (value)", "crash in the reference's backward".
std::string verdict_phrase(const Outcome& outcome);

}  // namespace opdiff
