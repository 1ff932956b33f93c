#include <fmt/chrono.h>
#include <fmt/format.h>

#include <csignal>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "os/interrupt.h"
#include "report/matrix.h"
#include "report/progress.h"
#include "report/summary.h"
#include "report/ulp_rows.h"
#include "report/unused_thresholds.h"
#include "run/resume.h"

namespace opdiff {
namespace {

constexpr size_t kMostInMatrix = 40;  // operators

std::filesystem::path new_run_folder() {
  const std::string stem = fmt::format("runs/{:%Y%m%d-%H%M%S}", fmt::localtime(std::time(nullptr)));
  make_folder("runs");
  std::string name = stem;
  for (int number = 2; !std::filesystem::create_directory(name); ++number) {
    name = fmt::format("{}-{}", stem, number);
  }
  return name;
}

struct ProfileLine {
  const char* name;
  const char* meaning;
};
// By Activity.
constexpr std::array<ProfileLine, kActivities> kProfileLines = {
    {{"binding", "parsing lines and matching them to records"},
     {"inputs", "choosing and filling them"},
     {"subject", "forward and backward, with handing tensors over"},
     {"reference", "the same, and reruns in float64"},
     {"comparison", "judging results and inputs"},
     {"waiting", "for work, for memory and for fresh workers"}}};

// The workers' time by activity, as a table.
void print_profile(Terminal& terminal, const Spent& spent) {
  const double total = spent.total();
  const auto print = [&](const ProfileLine& line, double seconds) {
    terminal.print_line(fmt::format("  {:<12}{:>10.2f} s {:>5.1f}%  {}", line.name, seconds,
                                    total > 0 ? 100 * seconds / total : 0,
                                    terminal.styled(line.meaning, Style::dim)));
  };
  terminal.heading("Where the workers' time went");
  for (size_t i = 0; i < kActivities; ++i) print(kProfileLines[i], spent.seconds[i]);
  print({"total", ""}, total);
  print({"frameworks", "of subject and reference: inside the frameworks' own calls"},
        spent.in_frameworks);
}

// The same as JSON, in seconds.
std::string profile_text(const Spent& spent) {
  Json object;
  for (size_t i = 0; i < kActivities; ++i) object[kProfileLines[i].name] = spent.seconds[i];
  object["frameworks"] = spent.in_frameworks;
  return to_text(object);
}

}  // namespace

int exit_status(const Store& store, const Summary& summary) {
  if (summary.fails()) return kExitFindings;
  if (!summary.gaps().empty()) {
    throw UserError(fmt::format("the run is incomplete: {}", fmt::join(summary.gaps(), "; ")));
  }
  if (summary.judged_anything()) {
    if (summary.slips().count() == 0) return kExitClean;
    const auto& [text, why] = summary.slips().first()[0];
    throw UserError(
        fmt::format("{} went unchecked; for example, {}: {}", summary.slips().phrase(), text, why));
  }
  std::string example = shards_in(store).empty() ? "" : "; none of them belongs to this shard";
  store.for_each_row(
      [&](const Row& row) {
        example = fmt::format("; for example, {} is {}: {}", shorten(row.text, 200),
                              name_of(row.outcome.verdict), first_line(row.outcome.message));
      },
      "place = (SELECT place FROM results ORDER BY excluded LIMIT 1)");
  throw UserError("no case reached a pass or a finding" + example);
}

int run_and_report(const RunRequest& request) {
  // A reader that goes away, such as head, must not cost the run.
  std::signal(SIGPIPE, SIG_IGN);
  const Known known = Known::read(request.known);
  Store store =
      Store::open_for_writing(request.out.empty() ? new_run_folder().string() : request.out);
  Terminal terminal(stdout);
  Progress progress(terminal, known, store);
  const std::string folder = terminal.styled(store.folder().string());
  Spent spent;
  try {
    spent = request.own_run ? request.own_run(request.options, store, progress, terminal)
                            : run_cases(request.sources, request.options, store, progress);
  } catch (const Interrupted&) {
    terminal.print_line(fmt::format("Interrupted after {}. To go on, run the same command{}.",
                                    counted(progress.done(), "verdict"),
                                    request.out.empty() ? " with --out " + folder : ""));
    throw;
  }
  if (runs_check(request.options, "ulp")) print_ulp_table(store, terminal);
  store.set_meta("seconds", std::to_string(progress.seconds()));
  store.set_meta("profile", profile_text(spent));
  store.commit();

  Matrix matrix;
  Summary::Options reading{.fail_on = request.fail_on};
  if (request.with_matrix) reading.also_visit = std::bind_front(&Matrix::add, &matrix);
  const Summary summary(store, reading);
  summary.print(terminal);
  if (request.with_matrix) print_matrix(terminal, matrix, kMostInMatrix, store.folder());
  if (const auto text = unused_thresholds(request.options.settings, store); !text.empty()) {
    terminal.print_line(text);
  }
  if (request.profile) print_profile(terminal, spent);
  if (progress.done() == 0 && store.has_rows()) {
    terminal.print_line(
        "\nNothing to do: every case has its verdict from an earlier run of the same code. "
        "--fresh runs them again.");
  }
  terminal.print_line(fmt::format("\n{}; {} in {}. Results are in {}", summary.findings_phrase(),
                                  counted(progress.done(), "new verdict"),
                                  human_duration(progress.seconds()), folder));
  if (request.after_summary) request.after_summary(store);
  return exit_status(store, summary);
}

namespace {

int run_command(CommandLine& line) { return run_and_report(parse_run_request(line)); }

const Registration kRun({Topic::running, "run", "Run cases and check them", run_command});

}  // namespace
}  // namespace opdiff
