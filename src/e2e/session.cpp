#include "e2e/session.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <unordered_map>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "e2e/data_files.h"
#include "e2e/results.h"
#include "e2e/turn.h"
#include "report/terminal.h"
#include "run/interrupt.h"

namespace opdiff {
namespace {

namespace fs = std::filesystem;

class Session : public RunObserver {
 public:
  Session(E2eRequest request, const Table& table)
      : request_(std::move(request)),
        columns_(table.columns),
        rows_(select_rows(table, request_.selection)),
        results_(rows_.size()),
        terminal_(stdout) {}

  bool run() {
    if (rows_.empty()) throw UserError("no row of " + request_.table + " is enabled and selected");
    folder_ =
        fmt::format("runs/e2e-{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), getpid());
    request_.e2e.scratch = fs::absolute(folder_ / "workers");
    make_folder(request_.e2e.scratch);
    make_folder(folder_ / "logs");
    request_.run.checks = {"e2e"};
    request_.run.settings.e2e = repr(to_literal(request_.e2e));
    check_writable();

    CaseSources sources;
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (!rows_[i].reason.empty()) {
        take(i, result_of(rows_[i], request_.e2e));
        continue;
      }
      sources.lines.push_back(rows_[i].line);
      index_of_[rows_[i].line] = i;
    }
    try {
      if (!sources.lines.empty()) execute(sources);
    } catch (...) {
      if (count_done() > 0) write_files();
      throw;
    }
    write_files();
    print_summary();
    return counts_["FAIL"] + counts_["INVALID"] == 0;
  }

  void planned(const RunPlan& plan) override {
    terminal_.print_line(fmt::format("{} on {}", counted(std::ssize(rows_), "case"),
                                     counted(plan.workers, "worker")));
  }
  void started() override {}
  void settled(const Row& row) override {
    take(index_of_.at(row.text), result_of(row.outcome, request_.e2e));
  }

  void tick() override {
    if (now() - shown_ < (terminal_.interactive() ? 0.1 : 1)) return;
    shown_ = now();
    const Words stages = current_stages(request_.e2e.scratch);
    write_progress(stages);
    if (terminal_.interactive()) {
      terminal_.show_status(terminal_.styled(
          shorten(fmt::format("{}/{} | {}", count_done(), rows_.size(), fmt::join(stages, " | ")),
                  std::max(terminal_.width() - 1, 20))));
    }
  }

 private:
  void execute(const CaseSources& sources) {
    Store store = Store::open_for_writing(folder_);
    run_cases(sources, request_.run, store, *this);
    for (const Row& row : settle_batches(store)) settled(row);
    store.set_meta("seconds", std::to_string(now() - began_));
    store.commit();
  }

  // Before the run, and not after hours of it.
  void check_writable() const {
    const fs::path path = fs::absolute(request_.result_file);
    if (request_.result_file.empty()) return;
    make_folder(path.parent_path());
    if (fs::is_directory(path) || access(path.parent_path().c_str(), W_OK) != 0)
      throw UserError("cannot write " + request_.result_file);
  }

  int64_t count_done() const {
    int64_t done = 0;
    for (const auto& [status, count] : counts_) done += count;
    return done;
  }

  void take(size_t index, CaseResult result) {
    const TableEntry& row = rows_[index];
    if (results_[index]) --counts_[results_[index]->status];
    ++counts_[result.status];
    const std::string head =
        fmt::format("{} {} ({})", result.status, row.name, row.texts["api_name"].text);
    write_file(folder_ / "logs" / (case_folder_name(row.name) + ".log"),
               fmt::format("{}\n{}\n{}", head, result.message, result.log));
    const bool failed = result.status == "FAIL" || result.status == "INVALID";
    if (failed) {
      terminal_.print_line(
          terminal_.styled(fmt::format("{}: {}{}", head, result.unsupported ? "unsupported: " : "",
                                       shorten(first_line(result.message), 400)),
                           Style::red));
    } else if (request_.print) {
      terminal_.print_line(terminal_.styled(head));
    }
    if (!result.warnings.empty()) {
      terminal_.print_line(terminal_.styled(
          fmt::format("warning: {}: {}", row.name, result.warnings), Style::yellow));
    }
    if (request_.e2e.dump_format == "print" && (failed || !request_.e2e.dump.empty()))
      terminal_.print_line(terminal_.styled(result.log));
    results_[index] = std::move(result);
  }

  std::string tally() const {
    Words parts;
    for (const char* status : request_.e2e.validate ? std::vector{"VALID", "INVALID"}
                                                    : std::vector{"PASS", "FAIL", "SKIP"}) {
      parts.push_back(
          fmt::format("{} {}", counts_.contains(status) ? counts_.at(status) : 0, status));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  void write_progress(const Words& stages) const {
    if (request_.progress_file.empty()) return;
    std::string text = fmt::format("{}/{}: {}\n", count_done(), rows_.size(), tally());
    for (const std::string& stage : stages) text += printable(stage) + '\n';
    write_file(request_.progress_file, text);
  }

  void write_files() const {
    std::error_code ignored;
    fs::remove_all(request_.e2e.scratch, ignored);
    NamedResults done;
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (results_[i]) done.emplace_back(&rows_[i], &*results_[i]);
    }
    if (!request_.e2e.validate) {
      write_results(request_.result_file, request_.append, columns_, done);
    } else if (!request_.result_file.empty()) {
      write_validation(request_.result_file, request_.append, done);
    }
    write_progress({});
  }

  void print_summary() {
    int64_t unsupported = 0;
    int64_t same = 0;
    int64_t for_chips = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      unsupported += results_[i]->unsupported;
      same += results_[i]->same_computation;
      for_chips += !rows_[i].texts["soc_series"].is_none() && request_.selection.chip.empty();
    }
    terminal_.print_line(
        fmt::format("\n{}{} in {}", tally(),
                    unsupported > 0 ? fmt::format(" ({} unsupported here)", unsupported) : "",
                    human_duration(now() - began_)));
    if (same > 0) {
      terminal_.print_line(fmt::format(
          "{} of the passes compared the CPU with the same computation on the CPU. For an "
          "independent golden use "
          "--golden-mode Promote, a golden_api or a TestSpec, or `opdiff run` on the table.",
          same));
    }
    if (for_chips > 0) {
      terminal_.print_line(
          fmt::format("soc_series was not applied to {}; name the chip with --plat.",
                      counted(for_chips, "row")));
    }
    terminal_.print_line(terminal_.styled(fmt::format(
        "{}Logs and the store are in {}",
        request_.result_file.empty() ? "" : "Results are in " + request_.result_file + ". ",
        folder_.string())));
  }

  E2eRequest request_;
  Words columns_;
  std::vector<TableEntry> rows_;
  std::vector<std::optional<CaseResult>> results_;
  std::unordered_map<std::string, size_t> index_of_;
  std::map<std::string, int64_t> counts_;
  Terminal terminal_;
  fs::path folder_;
  double began_ = now();
  double shown_ = 0;
};

}  // namespace

bool run_table(E2eRequest request) {
  // A reader that goes away, such as head, must not cost the run.
  std::signal(SIGPIPE, SIG_IGN);
  const Table table = read_table(request.table, request.sheet);
  if (request.result_file.empty() && !request.e2e.validate) {
    const fs::path path(request.table == "-" ? "stdin" : request.table);
    request.result_file =
        path.parent_path() / fmt::format("{}{}_result.csv", path.stem().string(),
                                         request.sheet.empty() ? "" : "_" + request.sheet);
  }
  std::error_code ignored;
  if (request.selection.rerun.empty() &&
      fs::equivalent(request.table, request.result_file, ignored)) {
    throw UserError("the result file would overwrite the table " + request.table);
  }
  return Session(std::move(request), table).run();
}

}  // namespace opdiff
