#include "e2e/check.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "check/trial.h"
#include "e2e/grading.h"
#include "e2e/row_data.h"
#include "e2e/timings.h"
#include "e2e/turn.h"
#include "recording/format.h"
#include "table/batch.h"

namespace opdiff {
namespace {

// A step that did not give its result, under TTK's word for that.
struct Failure {
  std::string word;
  Outcome outcome;
};

std::vector<uint64_t> hashes_of(const Tensors& tensors) {
  std::vector<uint64_t> hashes;
  for (const auto& tensor : tensors) hashes.push_back(tensor ? hash_tensor(*tensor) : 0);
  return hashes;
}

class Procedure {
 public:
  Procedure(RowCase& row, const Settings& settings, Host& host)
      : case_(row),
        row_(row.row()),
        options_(row.options()),
        binder_(row.binder()),
        settings_(settings),
        host_(host),
        turn_(options_.scratch, row.bound()["device"].text, row_.name) {}

  Outcome run() {
    try {
      make_inputs();
      make_golden();
      if (options_.prepare) {
        prepare();
      } else {
        for (const std::string& leg : options_.legs) run_leg(leg);
        finish();
      }
    } catch (Failure& failure) {
      for (const std::string& leg : options_.legs) cells_.emplace(leg + "_precision", failure.word);
      keep(std::move(failure.outcome));
    }
    return with_details();
  }

 private:
  Stage stage() const { return row_.backward ? Stage::backward : Stage::forward; }

  // Throws Failure, with the exception's text if there is no `word`.
  template <class Step>
  auto attempt(const std::string& what, const std::string& word, Stage stage, Side side,
               Step step) {
    turn_.show(what);
    host_.enter(stage, side);
    const Doing running(activity_of(side));
    const auto failure = [&](const Refusal& refusal) {
      Outcome outcome = refused(refusal, stage, side);
      outcome.message = what + ": " + outcome.message;
      if (refusal.reason == Refusal::out_of_memory || refusal.reason == Refusal::device_fault)
        throw Concluded{outcome};
      const bool lacking = refusal.reason == Refusal::unsupported;
      return Failure{lacking        ? std::string(kUnsupported)
                     : word.empty() ? std::string(first_line(refusal.what()))
                                    : word,
                     outcome};
    };
    try {
      return step();
    } catch (const Refusal& refusal) {
      throw failure(refusal);
    } catch (const UserError& error) {
      throw failure({Refusal::raised, error.what()});
    } catch (const std::filesystem::filesystem_error& error) {
      throw failure({Refusal::raised, error.what()});
    }
  }

  // The first finding stands for the case; the others go to the log.
  void keep(Outcome other) {
    log_.push_back(other.message);
    if (outcome_.verdict == Verdict::pass || (is_finding(other) && !is_finding(outcome_)))
      outcome_ = std::move(other);
  }

  void make_inputs() {
    attempt("replay", "MANUAL_DATA_READ_FAILURE", Stage::inputs, Side::both, [&] {
      data_ = read_case_data(options_.data_folders, row_.name, options_.provider, binder_);
      if (data_) case_.use_inputs(replayed_storages(row_, data_->inputs.tensors));
    });
    if (!data_)
      attempt("inputs", "INPUT_GEN_FAILURE", Stage::inputs, Side::both,
              [&] { case_.draw_inputs(); });
    if (has(options_.dump, "in") && !options_.prepare) dump("input", flat_inputs(case_));
  }

  bool promotes() const {
    if (options_.golden_mode != "Enable") return options_.golden_mode == "Promote";
    for (const int64_t slot : row_.output_slots) {
      for (const size_t index : row_.slots[slot].tensors) {
        const auto rule =
            choose_standard(case_, settings_.standard, row_.tensors[index].view.dtype, 0).rule;
        if (rule == Standard::mix_tolerance || rule == Standard::cross_check) return true;
      }
    }
    return false;
  }

  const StoredTensors& third_party() {
    if (third_party_) return *third_party_;
    if (data_ && !data_->third_party.tensors.empty()) {
      provider_ = data_->provider;
      return third_party_.emplace(data_->third_party);
    }
    if (options_.third_party_recorded) {
      provider_ = "recording";
      return third_party_.emplace(
          StoredTensors{attempt("third party", "GOLDEN_FAILURE", stage(), Side::reference,
                                [&] { return recorded_outputs(case_, settings_); })});
    }
    Parcel answer = attempt("third party", "GOLDEN_FAILURE", stage(), Side::reference,
                            [&] { return binder_.ask("third_party"); });
    provider_ = answer.facts["provider"].text;
    same_third_party_ = answer.facts["same_computation"].is_true();
    return third_party_.emplace(StoredTensors{std::move(answer.tensors)});
  }

  void make_golden() {
    std::string source = case_.bound()["golden_source"].text;
    if (options_.golden_mode == "Disable" || source == "disable") return;
    if (options_.prepare && !has(options_.dump, "golden")) return;
    try {
      if (data_ && !data_->goldens.tensors.empty()) {
        goldens_ = data_->goldens;
        source = "manual_data";
      } else if (options_.golden_mode == "XPU") {
        goldens_ = third_party();
        source = "xpu";
        same_computation_ = same_third_party_;
      } else {
        Parcel answer = attempt("golden", "GOLDEN_FAILURE", stage(), Side::reference,
                                [&] { return binder_.ask("golden", {promotes()}); });
        goldens_.emplace(StoredTensors{std::move(answer.tensors)});
        same_computation_ = answer.facts["same_computation"].is_true();
        if (answer.facts["promoted"].is_true()) source += " (promoted)";
      }
      cells_["golden_source"] = source;
    } catch (Failure& failure) {
      golden_failure_ = std::move(failure);
    }
  }

  void write(const std::string& role, const Tensors& tensors) {
    if (options_.dump_format == "print") {
      for (std::string& line : tensor_lines(role, tensors)) log_.push_back(std::move(line));
    } else {
      write_tensors(std::filesystem::path(options_.dump_folder) / case_folder_name(row_.name), role,
                    tensors, options_.dump_format, binder_);
    }
  }
  void dump(const std::string& role, const Tensors& tensors) {
    attempt("dump", options_.prepare ? "MANUAL_DATA_PREPARE_FAILURE" : "", Stage::inputs,
            Side::both, [&] { write(role, tensors); });
  }
  void dump_references(bool all) {
    if (goldens_ && (all || has(options_.dump, "golden"))) dump("golden", goldens_->tensors);
    if (third_party_ && (all || has(options_.dump, "xpu")))
      dump("xpu_" + case_folder_name(provider_), third_party_->tensors);
  }

  void prepare() {
    if (golden_failure_) throw Failure(*golden_failure_);
    if (has(options_.dump, "xpu")) third_party();
    dump("input", flat_inputs(case_));
    dump_references(false);
    cells_["precision_status"] = "PASS";
    throw Failure{
        "MANUAL_DATA_PREPARED",
        {.verdict = Verdict::unchecked, .message = "the data was prepared, and nothing was run"}};
  }

  void run_leg(const std::string& leg) {
    const std::string word = leg == "eager" ? "" : "GRAPH_EXEC_FAILURE";
    const auto ask = [&](const char* step) {
      return attempt(leg, word, stage(), Side::subject, [&] { return binder_.ask(step, {leg}); });
    };
    try {
      const Tensors& outputs = outputs_[leg] = ask("run").tensors;
      if (options_.deterministic_level >= 1) {
        const auto first = hashes_of(outputs);
        bool stable = true;
        for (int run = 1; run < std::max(options_.runs, 2); ++run)
          stable &= hashes_of(ask("run").tensors) == first;
        if (!stable)
          keep(mismatch(Kind::value, stage(), leg + ": repeated runs give different bits"));
        if (cells_["deterministic_status"] != "FAIL")
          cells_["deterministic_status"] = stable ? "PASS" : "FAIL";
      }
      if (options_.deterministic_level >= 3) hash_slices(leg, outputs);
      if (options_.warm_up) ask("warm_up");
      turn_.have_device_alone(true);
      const Literal timing = ask("measure").facts;
      turn_.have_device_alone(false);
      timings_.add(leg, timing, cells_, log_);
      judge(leg, outputs);
    } catch (Failure& failure) {
      turn_.have_device_alone(false);
      cells_[leg + "_precision"] = failure.word;
      if (golden_failure_ && !outputs_.contains(leg) && failure.outcome.verdict == Verdict::error) {
        failure.outcome.verdict = Verdict::invalid;
        failure.outcome.side = Side::both;
      }
      keep(std::move(failure.outcome));
    }
  }

  // Output 0 is cut as the first slot with slices is.
  void hash_slices(const std::string& leg, const Tensors& outputs) {
    for (const BatchSlice& slice : row_.batch) {
      if (slice.slot != row_.batch[0].slot) break;
      if (outputs.empty() || !outputs[0] || slice.axis >= std::ssize(outputs[0]->shape) ||
          slice.start + (slice.length - 1) * slice.step >= outputs[0]->shape[slice.axis]) {
        keep(mismatch(Kind::shape, stage(), leg + ": output 0 does not hold the batch's slices"));
        return;
      }
      batch_.push_back(fmt::format(R"(["{} {}_{}_{}","{:x}"])", leg, slice.seed, slice.axis,
                                   slice.length, hash_tensor(slice_of(*outputs[0], slice))));
    }
    if (!row_.batch.empty()) cells_["batch_consistency_id"] = repr(row_.batch_id);
  }

  void judge(const std::string& leg, const Tensors& outputs) {
    if (golden_failure_) throw Failure(*golden_failure_);
    if (!goldens_) {
      cells_[leg + "_precision"] = "SUPPRESSED";
      return;
    }
    if (outputs.empty())
      throw Failure{"NO_OUTPUT",
                    mismatch(Kind::structure, stage(), leg + ": the call gives no output")};
    LegGrade found = attempt("comparing " + leg, "COMPARE_FAILURE", stage(), Side::both, [&] {
      return grade_leg(
          case_, settings_.standard, leg, outputs,
          *goldens_, [&]() -> auto& { return third_party(); });
    });
    cells_[leg + "_precision"] = fmt::format("{}", fmt::join(found.precisions, ","));
    metrics_.set(leg, found.metrics);
    compared_ += found.compared;
    tensors_.insert(tensors_.end(), found.tensors.begin(), found.tensors.end());
    if (found.kind) keep(mismatch(*found.kind, stage(), leg + ": " + found.complaint));
  }

  void finish() {
    if (options_.third_party_perf) {
      turn_.have_device_alone(true);
      cells_["xpu_metrics"] = repr(attempt("third party", "", stage(), Side::reference, [&] {
        return binder_.ask("measure_third_party").facts;
      }));
      turn_.have_device_alone(false);
    }
    const bool all = options_.dump_on_fail && outcome_.verdict != Verdict::pass;
    if (all) dump("input", flat_inputs(case_));
    for (const auto& [leg, outputs] : outputs_) {
      if (all || has(options_.dump, "out")) dump("output_" + leg, outputs);
    }
    dump_references(all);
    if (outcome_.verdict == Verdict::pass && compared_ == 0) {
      outcome_ = {Verdict::unchecked, std::nullopt, stage(), Side::reference,
                  goldens_ ? "every golden is None" : "the golden is disabled"};
    }
  }

  Outcome with_details() {
    (row_.backward ? outcome_.gradients_compared : outcome_.outputs_compared) = compared_;
    outcome_.tensors = std::move(tensors_);
    if (!metrics_.is_none()) cells_["precision_metrics"] = repr(metrics_);
    std::string cells;
    for (const auto& [column, text] : cells_) add_text_detail(cells, column, text);
    if (!cells.empty()) add_detail(outcome_.details, "cells", cells);
    add_text_detail(outcome_.details, "log", fmt::format("{}", fmt::join(log_, "\n")));
    if (!batch_.empty())
      add_detail(outcome_.details, "batch", fmt::format("[{}]", fmt::join(batch_, ",")));
    const bool only_eager = options_.legs == Words{"eager"};
    if (outcome_.verdict == Verdict::pass && only_eager &&
        (same_computation_ || same_third_party_)) {
      add_detail(outcome_.details, "same_computation", "true");
      add_note(outcome_, "it was compared with the same computation");
    }
    return std::move(outcome_);
  }

  RowCase& case_;
  const TableRow& row_;
  const E2eOptions& options_;
  RowBinder& binder_;
  const Settings& settings_;
  Host& host_;
  Turn turn_;

  std::optional<CaseData> data_;
  std::optional<StoredTensors> goldens_;
  std::optional<Failure> golden_failure_;
  std::optional<StoredTensors> third_party_;
  std::string provider_;
  bool same_computation_ = false;
  bool same_third_party_ = false;
  std::map<std::string, Tensors> outputs_;

  Outcome outcome_;
  int compared_ = 0;
  Timings timings_;
  std::vector<TensorErrors> tensors_;
  Cells cells_;
  Literal metrics_;
  Words log_;
  Words batch_;
};

Outcome not_bound(const Refusal& refusal) {
  Outcome outcome = refused(refusal, Stage::inputs, std::nullopt);
  const std::string_view message = outcome.message;
  const size_t end = message.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
  const bool named = end != std::string_view::npos && end > 0 && message[end] == ':';
  add_text_detail(outcome.details, "reason",
                  refusal.reason == Refusal::unsupported ? kUnsupported
                  : named                                ? message.substr(0, end)
                                                         : "PARAM_PLAN_FAILURE");
  return outcome;
}

}  // namespace

Outcome run_e2e(const Case& row, const Settings& settings, Catalogue& catalogue, Host& host) {
  std::optional<RowCase> bound;
  try {
    bound.emplace(row, settings, catalogue, host);
  } catch (const Refusal& refusal) {
    return not_bound(refusal);
  }
  Outcome outcome = bound->options().validate ? Outcome{.verdict = Verdict::unchecked}
                                              : Procedure(*bound, settings, host).run();
  bound->annotate(outcome);
  if (!bound->warnings.empty())
    add_text_detail(outcome.details, "warnings",
                    fmt::format("{}", fmt::join(bound->warnings, "; ")));
  return outcome;
}

Outcome check_e2e(const Context&) {
  return skipped("the e2e check is for the rows of case tables");
}

}  // namespace opdiff
