#pragma once

#include <functional>

#include "exec/backend.h"
#include "exec/oracle.h"
#include "exec/settings.h"
#include "verdict/outcome.h"

namespace opdiff {

// What a check needs from the process that runs it.
class Host {
 public:
  virtual ~Host() = default;
  // Says where the work is, so that a crash or a hang can be placed. Must be cheap.
  virtual void enter(Stage stage, std::optional<Side> side) = 0;
  // The same for the id of a fill of edge values, or for none.
  virtual void enter_fill(std::string_view /*id*/) {}
  // The case needs this much memory in all. Throws Concluded if it can never have it, and
  // something of the host's own if it has to wait.
  virtual void reserve(double bytes) = 0;
  // The reference has run this case alone, so a later crash in it is not its own doing.
  virtual void reference_survived() = 0;
  // Whether a mismatch will be tried again, and can wait until then for the exact reference's word.
  virtual bool is_provisional() const { return false; }
  // That word has gone against the record's reference.
  virtual void reference_overruled() {}
  // For a check whose step leaves the process unfit: it calls this and passes, and then runs again
  // in a fresh worker, where steps_done() gives `steps`.
  virtual void go_on_afresh(int steps) = 0;
  virtual int steps_done() const = 0;
};

class ComparisonRules;
class Trial;

// Where a comparison failed, as far as that is one place.
struct MismatchLocation {
  std::optional<size_t> index;     // of the output, or of the input whose gradient it is
  std::vector<int64_t> positions;  // some of its wrong elements
};

// Sees every pass of every side as it happens, so that what it keeps survives a crash.
class PassObserver {
 public:
  virtual ~PassObserver() = default;
  virtual void before(const Trial& trial, const Gradients& output_gradients) = 0;
  virtual void after(const Trial& trial) = 0;
  virtual void disagree(const Trial& subject, const Trial& baseline, Outcome& outcome,
                        const MismatchLocation& spot) = 0;
  virtual void conclude(Outcome& outcome) = 0;
};

// Thrown to end a check early, from however deep, with its result.
struct Concluded {
  Outcome outcome;
};

// One case on its way through one check.
struct Context {
  const Settings& settings;
  Host& host;
  Operation& operation;
  const Case& call;
  Key key;
  std::vector<Input> inputs;
  std::vector<size_t> argument_of;     // for each input
  mutable double predicted_bytes = 0;  // corrected once a side has shown its result
  // On a second attempt after running out of memory or a crash in the reference: the reference
  // first runs alone, to show whose doing that was.
  bool reference_first = false;
  Standard standard;
  PassObserver* observer = nullptr;
  // Judges in place of the default standard, where the inputs hold edge values.
  const ComparisonRules* rules = nullptr;
  // If set, changes the gradient of each output, by its index, for every side.
  std::function<void(size_t, Tensor&)> edit_gradient;
  std::string_view environment;  // as Catalogue::environment
  // If not empty, the inputs that are to need a gradient, whatever the record says.
  std::vector<bool> wanted;
  Catalogue* catalogue = nullptr;
  // Inputs whose gradients the baseline cannot give, and that are judged apart.
  std::vector<size_t> unreferenced;
  Oracle oracle;  // the record's
  // So many further oracles have declined this call, and are not asked about its other values.
  mutable size_t oracles_declined = 0;
  bool seeks_patterns = true;  // false once an oracle has shown one, and only worse is of interest
  std::vector<Shape> open_shapes;  // for each launch's arrangement

  const Parameter& parameter(size_t input) const {
    return operation.traits().parameters[argument_of[input]];
  }
  // For a call that differs only in its arguments' values. It must outlive the result.
  Context with_call(const Case& other, std::vector<Input> other_inputs) const;
  Context with_operation(Operation& other, const Case& other_call,
                         std::vector<Input> other_inputs) const;
  // "x", or "x[2]" for one of a list.
  std::string input_name(size_t input) const;
  // Whether the line and the settings allow a gradient, whatever the record says.
  bool may_have_gradient(size_t input) const;
  bool wants_gradient(size_t input) const;
  std::vector<bool> wanted_gradients() const;
  bool under_autocast() const { return settings.amp || call.autocast; }
  // Whether the subject runs on the CPU, by the run's choice or the line's.
  bool on_cpu() const;
};

}  // namespace opdiff
