// Backend over a Python `Runner` (python/opdiff/_execution.py).
#pragma once

#include <nanobind/nanobind.h>

#include "check/backend.h"

namespace opdiff {

// Throws the Refusal that `explainer.explain(exception)` makes of a Python exception.
[[noreturn]] void refuse(const nanobind::python_error& error, nanobind::handle explainer);

class PythonBackend : public Backend {
 public:
  explicit PythonBackend(nanobind::object runner);
  std::unique_ptr<Execution> forward(const Case& call, const Launch& launch) override;
  std::unique_ptr<Stopwatch> stopwatch(const Case& call, const Launch& launch) override;

 private:
  nanobind::object start(nanobind::handle method, const Case& call, const Launch& launch) const;

  nanobind::object runner_;
  nanobind::object forward_;
};

}  // namespace opdiff
