#include "check/checks.h"
#include "check/differential.h"

namespace opdiff {

Outcome check_device(const Context& context) {
  if (context.settings.device == "cpu") return skipped("the subject runs on the CPU; see --device");
  Outcome outcome =
      against_itself(context, context.operation.subject(), context.operation.backend("host"));
  if (outcome.verdict == Verdict::pass && context.settings.kernel_fallback) {
    add_note(outcome, "missing kernels were allowed to run on the CPU");
  }
  return outcome;
}

}  // namespace opdiff
