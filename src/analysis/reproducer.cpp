// Each case runs again with a dump, and python/opdiff/_repro turns the dumps into scripts: that
// takes the operator records and NumPy.
#include "analysis/reproducer.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "analysis/rerunner.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/temporary_folder.h"
#include "case/parser.h"
#include "case/printer.h"
#include "os/interrupt.h"
#include "os/process.h"
#include "os/python.h"
#include "report/symptom.h"

namespace opdiff {
namespace {

// What it prints, as a plugin may, goes to standard error.
void run_writer(const std::filesystem::path& request) {
  const std::vector<std::string> command = python_command("_repro.writer", {request});
  const pid_t pid = start_process(command, {.descriptors = {{STDERR_FILENO, STDOUT_FILENO}}});
  if (pid < 0) throw_errno("cannot run " + command[0]);
  int status = 0;
  // Only an interrupt ends the wait early.
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) kill(pid, SIGKILL);
  throw_if_interrupted();
  if (status != 0) throw UserError("the writer of scripts " + describe_exit(status));
}

template <class Name>
Json name_or_null(const std::optional<Name>& value) {
  return value ? Json(name_of(*value)) : Json();
}

}  // namespace

std::string sealed_script(std::string_view script) {
  return fmt::format("# opdiff repro {:016x}\n{}", hash_bytes(script), script);
}

bool is_sealed_script(std::string_view text) {
  return text == sealed_script(text.substr(text.find('\n') + 1));
}

std::vector<Reproducer> make_reproducers(std::span<const Row> rows, const Settings& settings,
                                         double timeout_seconds) {
  std::vector<Reproducer> reproducers(rows.size());
  if (rows.empty()) return reproducers;
  const TemporaryFolder folder("repro");
  Settings dumping = settings;
  dumping.local.dump_folder = folder.path();
  dumping.local.dump_all = false;

  Json findings = Json::array();
  std::optional<Rerunner> rerunner(std::in_place, rows, dumping);
  for (size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    const auto [complaint, outcome, timeout] = rerunner->repeat(row, timeout_seconds);
    reproducers[i].complaint = complaint;
    if (!complaint.empty()) continue;
    const uint64_t id = row_id(hash_bytes(print_case(parse_case(row.text))), row.check);
    // The row's next failure would replace it.
    const std::filesystem::path dump = folder.path() / std::to_string(i);
    std::error_code absent;
    std::filesystem::rename(folder.path() / id_text(id), dump, absent);
    findings.push_back({{"number", i},
                        {"line", row.text},
                        {"check", row.check},
                        {"dump", dump.string()},
                        {"verdict", name_of(outcome.verdict)},
                        {"kind", name_or_null(outcome.kind)},
                        {"stage", name_or_null(outcome.stage)},
                        {"headline", headline(outcome)},
                        {"details", parse_json(outcome.details)},
                        {"timeout", timeout}});
  }
  rerunner.reset();
  if (findings.empty()) return reproducers;

  const std::filesystem::path exchange = folder.path() / "request.json";
  write_file(exchange,
             to_text({{"settings", parse_json(to_json_text(settings))}, {"findings", findings}}));
  run_writer(exchange);
  for (const Json& answer : parse_json(read_file(exchange))) {
    reproducers[answer["number"].get<size_t>()] = {answer.value("script", ""),
                                                   answer.value("complaint", "")};
  }
  return reproducers;
}

}  // namespace opdiff
