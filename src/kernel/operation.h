// A callable as the checks see it.
#pragma once

#include "kernel/draws.h"

namespace opdiff {

// Beyond a call's inputs, `Execution::input` of a kernel gives these as they are now, wherever they
// lie: one for each output, one for each output again, and one for each input. An absent one is
// empty.
enum class Held : uint8_t { output, output_gradient, gradient };
Tensor held_now(const Trial& trial, Held what, size_t index);

// Wraps the operation that Python has bound, and asks of the subject only what its example shows
// that it can do.
class KernelOperation : public Operation {
 public:
  KernelOperation(Operation& bound, const ExampleDraws& draws) : bound_(bound), draws_(draws) {}

  const Traits& traits() const override { return bound_.traits(); }
  std::vector<Input> inputs(const Case& call, Key key) override {
    return inputs_for(call, key, "");
  }
  std::vector<Input> inputs_for(const Case& call, Key key, std::string_view fill) override;
  std::optional<double> output_elements(const Case&) override { return std::nullopt; }
  std::vector<OutOfRange> out_of_range(const Case&, Key) override { return {}; }
  Backend& backend(std::string_view name) override;

  bool has_reference() const { return traits().reference != ReferenceKind::none; }

  // A kernel may read float64 as something else, so the reference takes such runs unless this is
  // set.
  bool subject_runs_widened = false;
  // Outputs that one side alone differentiates, and that get no gradient.
  std::set<size_t> constant_outputs;

 private:
  class Adapted;

  Operation& bound_;
  const ExampleDraws& draws_;
  std::map<std::string, std::unique_ptr<Backend>, std::less<>> backends_;
  std::set<size_t> written_by_reference_;  // of the inputs that may change
};

}  // namespace opdiff
