#pragma once

#include "report/known.h"
#include "report/terminal.h"
#include "run/run.h"

namespace opdiff {

// Shows a run as it goes: slips and the first new findings of each cause, and a bar with the
// rate and the time left, or a plain line now and then where the output is not a terminal.
class Progress : public RunObserver {
 public:
  Progress(Terminal& terminal, Known known, Store& store)
      : terminal_(terminal), known_(std::move(known)), store_(store) {}

  void importing() override;
  void planned(const RunPlan& plan) override;
  void started() override;
  void settled(const Row& row) override;
  void corrected(const Row& row) override {
    --done_;
    settled(row);
  }
  void advanced(double share) override { share_ = share; }
  void tick() override;
  void note(const std::string& text) override { terminal_.print(text); }

  // Since the workers began.
  double seconds() const { return last_settled_ - started_; }
  int64_t done() const { return done_; }

 private:
  std::string figures() const;

  Terminal& terminal_;
  Known known_;
  Store& store_;
  Grouper causes_;
  RunPlan plan_;
  int64_t done_ = 0;
  int64_t findings_ = 0;
  std::optional<double> share_;  // where rows are no measure of the work
  double started_ = 0;
  double last_settled_ = 0;
  double shown_ = 0;
};

}  // namespace opdiff
