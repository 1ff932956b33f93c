// A whole hunt: generate cases for some APIs, run them until the time is up, store the verdicts.
#pragma once

#include "generate/description.h"
#include "report/known.h"
#include "report/terminal.h"
#include "run/run.h"

namespace opdiff {

struct HuntRequest {
  const std::vector<ApiDescription>& apis;
  double seconds;      // from the workers' start
  RunOptions options;  // a timeout of 0 is chosen from the seconds
  const Known& known;
};

// Returns where the workers' time went. The observer gets no plan and no ticks: the hunt shows its
// own progress. Everything settled is committed before this returns or throws. Throws UserError or
// Interrupted.
Spent hunt(HuntRequest request, Store& store, RunObserver& observer, Terminal& terminal);

}  // namespace opdiff
