// Standalone scripts for findings. docs/reproducing.md describes them.
#pragma once

#include <span>

#include "check/settings.h"
#include "store/row.h"

namespace opdiff {

struct Reproducer {
  std::string script;     // Python source; empty if there is none
  std::string complaint;  // why there is none, such as "the case now passes"
};

// One for each row. Runs the cases again; the frameworks are imported twice, however many rows
// there are. A timeout of 0 is chosen from what each row took.
// Throws UserError if the frameworks cannot start, or Interrupted.
std::vector<Reproducer> make_reproducers(std::span<const Row> rows, const Settings& settings,
                                         double timeout_seconds);

}  // namespace opdiff
