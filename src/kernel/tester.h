// Runs one variant of a kernel through the checks, in this process.
#pragma once

#include <algorithm>
#include <ctime>

#include "base/clock.h"
#include "inputs/edge_fills.h"
#include "kernel/evidence.h"
#include "kernel/operation.h"
#include "kernel/variant.h"

namespace opdiff {

class WorkClock {
 public:
  double waited() const { return now() - began_; }
  // Threads may work for longer than they take.
  double worked() const {
    return std::min(waited(), double(std::clock() - ticks_) / CLOCKS_PER_SEC);
  }

 private:
  double began_ = now();
  std::clock_t ticks_ = std::clock();
};

enum class Fate : uint8_t {
  passed,
  failed,
  declined,  // the subject raised
  dropped,   // the reference did
  left_out,  // for want of time or memory
  idle,      // there was nothing to check
};

struct Attempt {
  KernelVariant variant;
  Fate fate = Fate::idle;
  std::string name;  // completes "with ..."
  Case call;
  std::string_view check;  // a row's
  Outcome outcome;
  std::string excuse;  // for a pass: what went wrong, and is no failure unless asked
  double seconds = 0;  // of work, without waits for a busy machine
  FailedTensors tensors;
};

class KernelTester : Host {
 public:
  KernelTester(KernelExample example, std::string dtype, Operation& bound,
               const KernelOptions& options);
  KernelTester(const KernelTester&) = delete;

  // Finds by experiment which gradients there are, and which values are legal: study.cpp.
  void study_example();
  // And how the extents may change.
  void study_extents();

  Attempt attempt(const KernelVariant& variant);
  // Of the family's fills at these extents.
  std::vector<std::string> fill_names(const Extents& extents, const std::string& family);

  const KernelExample& example() const { return example_; }
  const KernelDimensions& dimensions() const { return dimensions_; }
  const KernelOptions& options() const { return options_; }
  const std::string& dtype() const { return dtype_; }
  std::string id_of(const KernelVariant& variant) const;
  bool has_reference() const { return operation_.has_reference(); }
  bool has_gradients() const;
  // Whether only finite differences can judge the gradients, and the subject can give those.
  bool needs_differences() const { return !referenced_ && takes_float64_ && has_gradients(); }
  bool is_random() const { return random_; }
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  void enter(Stage stage, std::optional<Side> side) override;
  void reserve(double bytes) override;
  void reference_survived() override {}
  void go_on_afresh(int) override {}
  int steps_done() const override { return 0; }

  // `call` must outlive it.
  Context context_for(const Case& call, bool own_values);
  // The reference's forward, or else the subject's.
  Trial ask_judge(const Context& context);
  // Whether an output holds NaN, or else an infinity if that counts.
  static bool gives(const Trial& trial, bool infinity);
  void choose_gradients();
  void try_float64();
  void find_narrow_steps();
  void choose_values();
  Case call_for(const KernelVariant& variant) const;
  const std::vector<EdgeFill>& fills_for(const Context& context, const KernelVariant& variant);
  void announce(const Attempt& attempt) const;
  Outcome run(Context& context, Attempt& attempt);
  Outcome run_accuracy(Context context, bool is_drawn, double exponent = 1) const;
  Outcome run_fill(const Context& context, Attempt& attempt);
  Outcome run_layout(const Context& context, Attempt& attempt) const;
  Outcome run_stable(const Context& context, Attempt& attempt) const;
  Fate fate_of(const Attempt& attempt) const;

  KernelExample example_;
  std::string dtype_;
  const KernelOptions& options_;
  ExampleDraws draws_;
  KernelOperation operation_;
  KernelDimensions dimensions_;
  double room_;

  bool referenced_ = false;        // the reference gives gradients
  std::optional<DType> steps_in_;  // the reference rounds to it, though the example is finer
  bool takes_float64_ = false;
  bool knows_extents_ = false;
  bool random_ = false;
  bool gives_nan_ = false;  // the example does
  std::vector<std::string> notes_;
  std::vector<Input> probed_inputs_;
  std::optional<FillRequest> probed_;
  std::pair<Extents, std::string> fills_key_;
  std::vector<EdgeFill> fills_;
};

}  // namespace opdiff
