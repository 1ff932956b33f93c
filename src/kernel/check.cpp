#include "kernel/check.h"

#include <fmt/format.h>

#include <algorithm>
#include <list>

#include "base/error.h"
#include "base/text.h"
#include "kernel/diagnosis.h"
#include "kernel/sweep.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

// Shrinking gets this share of the budget on top.
constexpr double kShareOfDiagnosis = 0.5;
constexpr std::string_view kOwnDType = "own";

// With `dtype` for that of the first floating-point tensor. Nothing if that changes none.
std::optional<KernelExample> in_dtype(KernelExample example, DType dtype) {
  std::vector<TensorSpec>& tensors = example.call.tensors;
  const auto first = std::ranges::find_if(tensors, [&](const TensorSpec& tensor) {
    return info(tensor.dtype).category == info(dtype).category;
  });
  if (first == tensors.end()) {
    throw UserError(
        fmt::format("dtypes: the example has no tensor that could become {}", info(dtype).name));
  }
  const DType own = first->dtype;
  if (own == dtype) return std::nullopt;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].dtype != own) continue;
    tensors[i].dtype = dtype;
    tensors[i].stop_gradient |= !has_autograd(dtype);
    example.values[i] = convert(example.values[i], dtype);
  }
  return example;
}

class KernelCheck {
 public:
  KernelCheck(const KernelExample& example, Operation& bound, const KernelOptions& options)
      : options_(options), deadline_(options, 1) {
    testers_.emplace_back(example, std::string(kOwnDType), bound, options);
    for (const DType dtype : options.dtypes) {
      if (auto other = in_dtype(example, dtype)) {
        testers_.emplace_back(std::move(*other), std::string(info(dtype).name), bound, options);
      }
    }
  }

  KernelReport run(const std::optional<VariantId>& only) && {
    if (!testers_.front().has_reference()) {
      report_.tally.note("there is no reference, so no output's value was checked");
    }
    try {
      only ? run_only(*only) : run_all();
    } catch (Concluded& concluded) {
      // The study of the example has run out of memory, or broken the device.
      Attempt attempt{{Probe::example, current_->dimensions().of_example()},
                      Fate::idle,
                      "the example",
                      current_->example().call,
                      "accuracy",
                      std::move(concluded.outcome)};
      if (attempt.outcome.verdict == Verdict::crash) attempt.fate = Fate::failed;
      conclude(*current_, std::move(attempt));
    }
    for (const KernelTester& tester : testers_) {
      for (const std::string& note : tester.notes()) report_.tally.note(note);
    }
    return std::move(report_);
  }

 private:
  void conclude(const KernelTester& tester, Attempt attempt, std::string shared = "") {
    report_.tally.add(attempt, options_);
    std::string id = tester.id_of(attempt.variant);
    report_.failure = {std::move(attempt), std::move(id), std::move(shared)};
  }

  void explain(KernelTester& tester, Attempt failure) {
    if (!options_.checks.contains("shapes") || failure.outcome.verdict == Verdict::crash) {
      return conclude(tester, std::move(failure));
    }
    tester.study_extents();
    // Calls that only serve the explanation are not counted.
    KernelTally further{};
    auto [smallest, shared] =
        diagnose(tester, std::move(failure), further, {options_, kShareOfDiagnosis});
    report_.tally.rows.merge(further.rows);
    conclude(tester, std::move(smallest), std::move(shared));
  }

  void run_only(const VariantId& id) {
    const auto tester = std::ranges::find(testers_, id.dtype, &KernelTester::dtype);
    if (tester == testers_.end())
      throw UserError(fmt::format("only: that variant needs {} among dtypes", id.dtype));
    current_ = &*tester;
    tester->study_example();
    Attempt attempt = tester->attempt(id.variant);
    if (attempt.fate != Fate::passed) return conclude(*tester, std::move(attempt));
    report_.tally.add(attempt, options_);
    report_.tally.note("only one variant was asked for");
  }

  // False if there is no use in varying it.
  bool try_example(KernelTester& tester) {
    tester.study_example();
    Attempt attempt = tester.attempt({Probe::example, tester.dimensions().of_example()});
    const Fate fate = attempt.fate;
    const bool is_own = tester.dtype() == kOwnDType;
    if (fate == Fate::failed && attempt.outcome.verdict == Verdict::mismatch) {
      explain(tester, std::move(attempt));
    } else if (fate == Fate::failed || (fate != Fate::passed && is_own)) {
      if (fate == Fate::declined) attempt.fate = Fate::failed;
      conclude(tester, std::move(attempt));
    } else {
      report_.tally.add(attempt, options_);
      if (fate != Fate::passed)
        report_.tally.note(fmt::format("{} was not checked: {}", tester.dtype(),
                                       first_line(attempt.outcome.message)));
    }
    return fate == Fate::passed;
  }

  void run_all() {
    std::list<std::pair<KernelTester&, KernelSweep>> sweeps;
    const auto fails = [&](KernelTester& tester, KernelSweep& sweep, void (KernelSweep::*part)()) {
      current_ = &tester;
      (sweep.*part)();
      if (const std::optional<Attempt>& failure = sweep.failure()) explain(tester, *failure);
      return report_.failure.has_value();
    };
    for (KernelTester& tester : testers_) {
      current_ = &tester;
      if (!try_example(tester)) {
        if (report_.failure) return;
        continue;
      }
      KernelSweep& sweep =
          sweeps.emplace_back(tester, KernelSweep(tester, report_.tally, deadline_)).second;
      if (fails(tester, sweep, &KernelSweep::try_essentials)) return;
    }
    for (auto& [tester, sweep] : sweeps) {
      if (fails(tester, sweep, &KernelSweep::try_the_rest)) return;
    }
    fails(sweeps.front().first, sweeps.front().second, &KernelSweep::try_large);
  }

  const KernelOptions& options_;
  WorkDeadline deadline_;
  std::list<KernelTester> testers_;
  KernelTester* current_ = nullptr;
  KernelReport report_;
};

}  // namespace

KernelReport check_kernel(const KernelExample& example, Operation& bound, KernelOptions options) {
  const auto only =
      options.only.empty() ? std::nullopt : std::optional(parse_variant(options.only));
  if (only) options.settings.seed = only->seed;
  // The exact reference knows ATen's operators, and not the caller's.
  options.settings.reference = "torch";
  KernelReport report = KernelCheck(example, bound, options).run(only);
  report.seed = options.settings.seed;
  return report;
}

}  // namespace opdiff
