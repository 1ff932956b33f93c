#include "report/show.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/escape.h"
#include "base/text.h"
#include "report/details.h"
#include "report/matrix.h"
#include "report/summary.h"
#include "report/traits.h"
#include "report/ulp_rows.h"
#include "run/stored_sources.h"
#include "store/session_store.h"

namespace opdiff {
namespace {

constexpr size_t kLabelWidth = 14;
constexpr size_t kLongestGist = 160;

class Sheet {
 public:
  explicit Sheet(Terminal& terminal) : terminal_(terminal) {}

  void heading(const std::string& text, const Fields& fields = {}) {
    terminal_.heading(text);
    for (const auto& [label, value] : fields) field(label, value);
  }
  // Nothing for an empty value.
  void field(std::string label, std::string_view value) {
    for (const std::string& line : split(value, '\n')) {
      const std::string padded = fmt::format("  {:<{}} ", std::exchange(label, ""), kLabelWidth);
      terminal_.print_line(terminal_.styled(padded, Style::dim) + terminal_.styled(line));
    }
  }

 private:
  Terminal& terminal_;
};

void print_provenance(const Store& store, Sheet& sheet) {
  sheet.heading("Run " + store.folder().string(), provenance_of(store));
}

void print_tensor(const TensorErrors& tensor, Sheet& sheet) {
  sheet.heading(tensor.name + (tensor.leg.empty() ? "" : " (" + tensor.leg + ")"));
  sheet.field("bad", fmt::format("{} of {}, {}", with_commas(tensor.bad),
                                 counted(tensor.elements, "element"), tensor.dtype));
  sheet.field("largest error",
              fmt::format("{:.3g} absolute, {:.3g} relative", tensor.absolute, tensor.relative));
  for (const auto& [name, value] : fields_of(tensor.details)) {
    // The HTML report draws these.
    if (name != "map" && name != "histogram") sheet.field(name, value);
  }
}

void print_row(const Row& row, const std::string& reason, Sheet& sheet) {
  const Outcome& outcome = row.outcome;
  sheet.heading("Case " + id_text(row));
  sheet.field("case", row.text);
  sheet.field("operator", row.operator_name);
  sheet.field("check", fmt::format("{} on {}", row.check, row.device));
  sheet.field("verdict", verdict_phrase(outcome));
  if (outcome.side) sheet.field("side", name_of(*outcome.side));
  sheet.field("reference", outcome.reference);
  sheet.field("known", reason);
  sheet.field("message", outcome.message);
  sheet.field("compared",
              fmt::format("{} and {} in {:.3g} s", counted(outcome.outputs_compared, "output"),
                          counted(outcome.gradients_compared, "gradient"), row.seconds));
  for (auto [name, value] : fields_of(outcome.details)) {
    // The message has these.
    if (name == "subject_error" || name == "fill_message") continue;
    std::ranges::replace(name, '_', ' ');
    sheet.field(name, value);
  }
  for (const TensorErrors& tensor : outcome.tensors) print_tensor(tensor, sheet);
}

bool is_named_by(const std::string& glob, const Row& row) {
  return matches_glob(glob, row.api) || matches_glob(glob, row.operator_name);
}

[[noreturn]] void refuse_glob(const Store& store, const std::string& glob) {
  throw UserError(fmt::format("{} has no case whose API is \"{}\"", store.folder().string(), glob));
}

std::optional<Group> group_of(const Store& store, const Row& row, Known& known) {
  Grouper grouper;
  std::optional<size_t> cause;
  const auto add = [&](const Row& other, const std::string& reason) {
    const Sighting sighting = grouper.add(other, reason);
    if (other.id == row.id && other.failure == row.failure) cause = sighting.own;
  };
  const bool finding = is_finding(row.outcome);
  store.for_each_row(
      [&](const Row& other) {
        if (is_finding(other.outcome) != finding) return;
        if (finding) {
          known.match(other, add);
        } else if (operator_of(other) == operator_of(row)) {
          add(other, known.match(other));
        }
      },
      "verdict != 'pass'");
  if (!cause) return std::nullopt;
  std::vector groups = {grouper.group(*cause)};
  contrast_with_passes(store, groups);
  return std::move(groups[0]);
}

void print_whole_group(const Group& group, Sheet& sheet) {
  sheet.heading(fmt::format("Group of {}: {}", counted(group.cases, "case"), title_of(group)));
  sheet.field("APIs", fmt::format("{}", fmt::join(group.apis, ", ")));
  sheet.field("dtypes", fmt::format("{}", fmt::join(group.dtypes, ", ")));
  sheet.field("crash site", group.symptom.site);
  sheet.field("all have", group.contrast);
  sheet.field("smallest", id_text(group.smallest) + " " + group.smallest.text);
  std::string others;
  for (const Example& example : group.examples) {
    if (example.id != group.smallest.id) others += id_text(example.id) + " " + example.text + "\n";
  }
  sheet.field("among others", others);
  if (group.symptoms.size() == 1) return;
  std::string symptoms;
  for (const Failures& sample : group.symptoms) {
    symptoms +=
        fmt::format("{} {}, {}\n    {}\n", id_text(sample.smallest), title_of(sample.symptom),
                    counted(sample.count, "case"), shorten(gist_of(sample), kLongestGist));
  }
  sheet.field("symptoms", symptoms);
}

}  // namespace

Row find_failure(const Store& store, const std::string& id) {
  const size_t dash = id.find('-', 1);
  std::vector<Row> failures = failures_of(store.find(id.substr(0, dash)));
  const std::string number = dash == std::string::npos ? "1" : id.substr(dash + 1);
  for (Row& failure : failures) {
    if (std::to_string(failure.failure) == number) return std::move(failure);
  }
  throw UserError(fmt::format("there is no {}: the case has {}", printable(id),
                              counted(std::ssize(failures), "outcome")));
}

NextSteps::NextSteps(const Store& store) : folder_(shell_word(store.folder().string())) {
  place_ = shell_word(text_detail(store.meta("settings").value_or(""), "place"));
  for (const std::string& word : setting_flags(store)) flags_ += " " + shell_word(word);
}

Fields NextSteps::operator()(const Row& row) const {
  if (std::string test = test_command(row); !test.empty()) return {{"rerun", std::move(test)}};
  const std::string flags =
      (row.check == "accuracy" ? "" : " --check " + shell_word(row.check)) + flags_;
  if (row.check == "record" || row.check == "replay") {
    const std::string place = row.check == "record" ? "--to" : "--from";
    return {{"rerun", fmt::format("opdiff {} {} {} --case {}{}", row.check, place, place_,
                                  shell_word(row.text), flags_)}};
  }
  // A table's row is not whole without its table.
  if (!try_parse(row.text)) {
    return {{"rerun", fmt::format("opdiff run FILE --only {}{}", shell_word(row.api), flags)}};
  }
  Fields steps = {{"rerun", fmt::format("opdiff run --case {}{}", shell_word(row.text), flags)}};
  if (row.check == "ulp") steps[0].second = "opdiff ulp " + shell_word(row.text) + flags_;
  const std::string target = folder_ + " " + id_text(row);
  if (is_finding(row.outcome) && row.check != "ulp")
    steps.emplace_back("shrink", "opdiff shrink " + target);
  steps.emplace_back("reproduce", "opdiff repro " + target + " > repro.py");
  return steps;
}

void show_run(const Store& store, const std::string& known_file, Terminal& terminal) {
  const Summary summary(store, {known_file});
  Sheet sheet(terminal);
  print_provenance(store, sheet);
  print_ulp_table(store, terminal);
  summary.print(terminal, SIZE_MAX);
  terminal.print_line("\n" + summary.headline());
}

void show_api(const Store& store, const std::string& glob, const std::string& known_file,
              Terminal& terminal) {
  Grouper others;
  int64_t rows = 0;
  const auto wanted = [&](const Row& row) { return is_named_by(glob, row); };
  const auto visit = [&](const Row& row, bool) {
    ++rows;
    if (row.outcome.verdict != Verdict::pass && !is_finding(row.outcome)) others.add(row);
  };
  const Summary summary(store, {known_file, {}, wanted, visit});
  if (rows == 0) refuse_glob(store, glob);
  summary.print(terminal, SIZE_MAX);
  Sheet sheet(terminal);
  std::vector<Group> groups = others.ranked();
  contrast_with_passes(store, groups);
  if (!groups.empty()) sheet.heading("Not checked");
  for (const Group& group : groups) print_group(terminal, group);
  if (summary.groups().empty()) return;
  sheet.heading("Commands for the first group", NextSteps(store)(summary.groups()[0].smallest));
}

void show_matrix(const Store& store, const std::string& glob, const std::string& known_file,
                 Terminal& terminal) {
  Known known = Known::of(store, known_file);
  Matrix matrix;
  store.for_each_row([&](const Row& row) {
    if (is_named_by(glob, row)) matrix.add(row, !known.match(row).empty());
  });
  if (matrix.operators().empty()) refuse_glob(store, glob);
  print_matrix(terminal, matrix);
  for (const std::string& warning : warnings_of(store, gaps_of(store)))
    terminal.heading(warning, Style::yellow);
}

void show_case(const Store& store, const std::string& prefix, const std::string& known_file,
               Terminal& terminal) {
  const Row row = find_failure(store, prefix);
  Known known = Known::of(store, known_file);
  Sheet sheet(terminal);
  print_row(row, known.match(row), sheet);
  if (const std::vector<Row> all = failures_of(store.find(id_text(row.id))); all.size() > 1) {
    sheet.heading("The case's other failures");
    for (const Row& other : all) {
      if (other.failure != row.failure) sheet.field(id_text(other), headline(other.outcome));
    }
  }
  if (row.outcome.verdict != Verdict::pass) {
    if (const auto group = group_of(store, row, known)) print_whole_group(*group, sheet);
  }
  print_provenance(store, sheet);
  for (const std::string& warning : warnings_of(store, gaps_of(store)))
    sheet.field("note", warning);
  if (row.outcome.stage != Stage::parse) sheet.heading("Commands", NextSteps(store)(row));
}

}  // namespace opdiff
