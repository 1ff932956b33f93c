// The checks, and the way from a case line to its outcome.
#pragma once

#include <span>

#include "exec/context.h"

namespace opdiff {

struct Check {
  std::string_view name;
  std::string_view summary;
  Outcome (*run)(const Context&);
  // A row's `reference` where the check has compared something. "record" stands for the record's.
  std::string_view reference;
  bool takes_edge_values = true;
  bool needs_device_alone = false;
  bool has_own_command = false;    // so --check does not offer it
  double fixed_seconds = 0;        // roughly what it adds to a case of any size
  bool chooses_gradients = false;  // itself, whatever the record says
  bool writes_recordings = false;
  // It takes a table's row whole, with its TestSpec, and not as a plain call.
  bool judges_rows = false;
};

std::span<const Check> all_checks();
// Null if there is none.
const Check* find_check(std::string_view name);

struct Request {
  const Check& check;
  std::string_view text;  // a line that parses
  bool reference_first = false;
  bool confirming = false;  // the case has failed once
};

struct Checked {
  Outcome outcome;
  std::string operator_name;  // the record's, or the API's where there is none
};

Checked run_check(const Request& request, const Settings& settings, Catalogue& catalogue,
                  Host& host);

Outcome check_accuracy(const Context& context);
Outcome check_smoke(const Context& context);
Outcome check_compiled(const Context& context);
Outcome check_stable(const Context& context);
Outcome check_device(const Context& context);
Outcome check_perf(const Context& context);
Outcome check_frozen(const Context& context);
Outcome check_layout(const Context& context);
Outcome check_bounds(const Context& context);
Outcome check_gradient(const Context& context);
Outcome check_second_order(const Context& context);
Outcome check_forward_mode(const Context& context);
Outcome check_forms(const Context& context);
Outcome check_dynamic(const Context& context);
Outcome check_record(const Context& context);
Outcome check_replay(const Context& context);
Outcome check_ulp(const Context& context);
Outcome check_e2e(const Context& context);

}  // namespace opdiff
