#include "checks/checks.h"

#include <algorithm>

#include "base/activity.h"
#include "base/hash.h"
#include "case/parser.h"
#include "case/printer.h"
#include "checks/e2e/row_operation.h"
#include "checks/edge.h"
#include "exec/dump.h"
#include "exec/footprint.h"
#include "exec/trial.h"
#include "exec/wanted_gradients.h"
#include "oracles/oracles.h"
#include "verdict/row.h"

namespace opdiff {
namespace {

constexpr std::array kChecks = {
    Check{"accuracy", "against the reference, forward and backward", check_accuracy, "record"},
    Check{"smoke", "the subject alone, forward and backward", check_smoke, ""},
    Check{"compiled", "compiled against eager", check_compiled, "subject", true, false, false, 2},
    Check{"stable", "two runs must give the same bits", check_stable, "subject"},
    Check{"device", "an accelerator against the same framework's CPU", check_device, "cpu"},
    Check{"perf", "forward and backward time", check_perf, "", false, true, false, 0.8},
    Check{"frozen", "backward with some inputs frozen or outputs unused", check_frozen, "subject"},
    Check{"layout", "strided, channels-last and other views", check_layout, "subject", false},
    Check{"bounds", "indices and axes just out of range must be refused", check_bounds, "", false},
    Check{"gradient", "backward against finite differences", check_gradient, "subject", false},
    Check{"second_order", "the gradient of the gradient", check_second_order, "subject"},
    Check{"forward_mode", "tangents, and tangents of tangents", check_forward_mode, "subject"},
    Check{"forms", "function, method, operator, in-place and out= agree", check_forms, "subject"},
    // It takes edge values itself, at each size.
    Check{"dynamic", "one graph with open shapes, at several sizes", check_dynamic, "subject",
          false, false, false, 3},
    Check{.name = "record",
          .summary = "keeps the results for another machine",
          .run = check_record,
          .takes_edge_values = false,
          .has_own_command = true,
          .writes_recordings = true},
    Check{.name = "replay",
          .summary = "against another machine's results",
          .run = check_replay,
          .reference = "recording",
          .takes_edge_values = false,
          .has_own_command = true,
          .chooses_gradients = true},
    Check{.name = "ulp",
          .summary = "the worst error over every input",
          .run = check_ulp,
          .takes_edge_values = false,
          .has_own_command = true,
          .chooses_gradients = true},
    Check{.name = "e2e",
          .summary = "a table's row against its golden, as TTK judges it",
          .run = check_e2e,
          .takes_edge_values = false,
          .chooses_gradients = true,
          .judges_rows = true},
};

Standard standard_for(const Settings& settings, const Case& call, const Traits& traits) {
  if (settings.thresholds.empty()) return settings.standard;
  const std::string* first =
      call.arguments.empty() ? nullptr : call.arguments[0].value.as<std::string>();
  const bool custom = first != nullptr && call.api.ends_with("._run_custom_op");
  for (const std::string& name : {custom ? *first : call.api, call.api, traits.name}) {
    const auto found = settings.thresholds.find(name);
    if (found != settings.thresholds.end()) {
      return {Standard::tolerance, found->second[0], found->second[1]};
    }
  }
  return settings.standard;
}

Outcome judge_case(const Check& check, const Context& context) {
  const Procedure procedure = [&](const Context& one) {
    return one.settings.edge_values && check.takes_edge_values ? with_edge_values(one, check.run)
                                                               : check.run(one);
  };
  Outcome outcome;
  if (check.chooses_gradients) {
    outcome = procedure(context);
  } else if (check.reference.empty()) {
    outcome = sparing_gradients(context, procedure);
  } else {
    outcome = sparing_gradients(with_returned_gradients(context), procedure);
  }
  const bool compared = outcome.verdict == Verdict::pass || outcome.verdict == Verdict::mismatch ||
                        outcome.verdict == Verdict::error ||
                        (outcome.verdict == Verdict::unchecked && outcome.outputs_compared > 0);
  if (compared && outcome.reference.empty()) {
    outcome.reference = check.reference == "record" ? context.oracle.name : check.reference;
  }
  return outcome;
}

}  // namespace

std::span<const Check> all_checks() { return kChecks; }

const Check* find_check(std::string_view name) {
  const auto* found = std::find_if(kChecks.begin(), kChecks.end(),
                                   [&](const Check& check) { return check.name == name; });
  return found == kChecks.end() ? nullptr : found;
}

Checked run_check(const Request& request, const Settings& settings, Catalogue& catalogue,
                  Host& host) {
  const Doing binding(Activity::binding);
  host.enter(Stage::inputs, std::nullopt);
  Case call = parse_case(request.text);
  const std::string printed = print_case(call);
  Checked checked{{}, call.api};
  std::unique_ptr<PassObserver> dump;
  if (!settings.local.dump_folder.empty() && (settings.local.dump_all || request.confirming)) {
    const std::string id = id_text(row_id(hash_bytes(printed), request.check.name));
    dump = start_dump(std::filesystem::path(settings.local.dump_folder) / id, request.text,
                      request.check.name, settings, catalogue.environment);
  }
  std::unique_ptr<RowOperation> row;
  try {
    if (!call.row.empty()) row = bind_row(call, request.text, settings, catalogue);
    const bool is_plain_row = row && !request.check.judges_rows;
    if (row) call = is_plain_row ? row->plain_call() : row->storage_call();
    Operation& operation = row && !is_plain_row ? *row : catalogue.bind(call);
    checked.operator_name = operation.traits().name;
    const Key key = hash_bytes(printed, settings.seed);
    const double bytes = predict_bytes(call, operation.output_elements(call));
    host.reserve(bytes);
    const Doing choosing(Activity::inputs);
    Context context{settings,
                    host,
                    operation,
                    call,
                    key,
                    is_plain_row ? row->plain_inputs(host) : operation.inputs(call, key),
                    tensor_arguments(call),
                    bytes,
                    request.reference_first,
                    standard_for(settings, call, operation.traits()),
                    dump.get(),
                    nullptr,
                    {},
                    catalogue.environment,
                    {},
                    &catalogue};
    context.oracle = records_oracle(context);
    const Doing comparing(Activity::comparison);
    checked.outcome = judge_case(request.check, context);
  } catch (Concluded& concluded) {
    checked.outcome = std::move(concluded.outcome);
  } catch (const Refusal& refusal) {
    checked.outcome = refused(refusal, Stage::inputs, std::nullopt);
  } catch (const std::bad_alloc&) {
    checked.outcome = {Verdict::oom, std::nullopt, Stage::inputs, Side::reference,
                       "no memory for the inputs or their copies"};
  }
  if (row) row->annotate(checked.outcome);
  if (dump) dump->conclude(checked.outcome);
  return checked;
}

}  // namespace opdiff
