#include "check/checks.h"

#include <algorithm>

#include "base/hash.h"
#include "case/parser.h"
#include "case/printer.h"
#include "check/footprint.h"
#include "check/trial.h"

namespace opdiff {
namespace {

constexpr std::array kChecks = {
    Check{"accuracy", "against the reference, forward and backward", check_accuracy},
    Check{"smoke", "the subject alone, forward and backward", check_smoke},
};

}  // namespace

std::span<const Check> all_checks() { return kChecks; }

const Check* find_check(std::string_view name) {
  const auto* found = std::find_if(kChecks.begin(), kChecks.end(),
                                   [&](const Check& check) { return check.name == name; });
  return found == kChecks.end() ? nullptr : found;
}

Checked run_check(const Request& request, const Settings& settings, Catalogue& catalogue,
                  Host& host) {
  host.enter(Stage::inputs, std::nullopt);
  const Case call = parse_case(request.text);
  Checked checked{{}, call.api};
  try {
    Operation& operation = catalogue.bind(call);
    checked.operator_name = operation.traits().name;
    const Key key = hash_bytes(print_case(call), settings.seed);
    const double bytes = predict_bytes(call, operation.output_elements(call));
    host.reserve(bytes);
    const Context context{settings,
                          host,
                          operation,
                          call,
                          key,
                          operation.inputs(call, key),
                          tensor_arguments(call),
                          bytes,
                          request.reference_first};
    checked.outcome = request.check.run(context);
  } catch (Concluded& concluded) {
    checked.outcome = std::move(concluded.outcome);
  } catch (const Refusal& refusal) {
    checked.outcome = refused(refusal, Stage::inputs, std::nullopt);
  } catch (const std::bad_alloc&) {
    checked.outcome = {Verdict::oom, std::nullopt, Stage::inputs, Side::reference,
                       "no memory for the inputs or their copies"};
  }
  return checked;
}

}  // namespace opdiff
