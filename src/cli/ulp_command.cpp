#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"
#include "cli/commands.h"
#include "cli/run_options.h"
#include "os/capture.h"
#include "os/exit_status.h"
#include "os/interrupt.h"
#include "os/python.h"
#include "sweep/space.h"

namespace opdiff {
namespace {

constexpr std::array kUsualDtypes = {DType::float16, DType::bfloat16, DType::float32};

// What the flags make of each call.
struct SweepChoices {
  std::vector<DType> dtypes;
  std::optional<std::array<double, 2>> range;
  int operands = 0;
};

std::array<double, 2> parse_range(const std::string& text) {
  const std::vector<std::string> words = split(text, ',');
  std::array<double, 2> ends = {NAN, NAN};
  for (size_t i = 0; words.size() == 2 && i < 2; ++i) {
    const std::string word(trim(words[i]));
    char* end = nullptr;
    const double number = std::strtod(word.c_str(), &end);
    if (!word.empty() && *end == 0) ends[i] = number;
  }
  if (!(ends[0] <= ends[1])) {
    throw UserError(fmt::format("needs two numbers, the lesser first, as in -4,4; not \"{}\"",
                                printable(text)));
  }
  return ends;
}

// By the frameworks and the records, so it takes Python.
std::vector<Case> calls_named(const std::vector<std::string>& names, const Settings& settings,
                              int operands) {
  if (names.empty()) return {};
  const TemporaryFolder folder("ulp");
  const std::filesystem::path exchange = folder.path() / "names.json";
  write_file(exchange, to_text({{"names", names}, {"plugins", settings.plugins}}));
  const Captured said = capture(python_command("_commands.ulp", {exchange}));
  throw_if_interrupted();
  if (!said.succeeded()) {
    throw UserError(fmt::format("cannot look up the operators: Python {}\n{}",
                                describe_exit(said.wait_status), last_words(said.output, 4000)));
  }
  const Json answer = parse_json(read_file(exchange));
  if (answer.contains("problem")) throw UserError(answer["problem"].get<std::string>());
  std::vector<Case> calls;
  for (const Json& found : answer["lines"]) {
    Case call = parse_case(found["line"].get<std::string>());
    for (TensorSpec& tensor : call.tensors) tensor.shape = {1};
    if (operands > 0 && found["by_glob"] == true && std::ssize(call.tensors) != operands) continue;
    calls.push_back(std::move(call));
  }
  if (calls.empty())
    throw UserError("no operator that matches has " + counted(operands, "operand"));
  return calls;
}

std::vector<Case> calls_written(const CaseSources& sources) {
  std::vector<Case> calls;
  read_lines(sources, [&](const SourceLine& line) {
    try {
      calls.push_back(parse_case(line.text));
    } catch (const ParseError& error) {
      throw UserError(describe(error, line.text, line.file, line.number));
    }
    if (!calls.back().row.empty()) throw UserError("a sweep takes case lines, not a table's rows");
  });
  return calls;
}

// Its floating-point tensors get the dtype, if there is one.
std::string swept_line(Case call, std::optional<DType> dtype, const SweepChoices& choices) {
  for (TensorSpec& tensor : call.tensors) {
    if (dtype && is_inexact(tensor.dtype)) tensor.dtype = *dtype;
    if (!choices.range || tensor.range) continue;
    const DTypeInfo& type = info(tensor.dtype);
    const auto [low, high] = *choices.range;
    tensor.range = {std::isinf(low) ? std::min(type.lowest, high) : low,
                    std::isinf(high) ? std::max(type.highest, low) : high};
  }
  std::string text = print_case(call);
  try {
    parse_case(text);
  } catch (const ParseError& error) {
    throw UserError(fmt::format("{}: {}", text, error.what()));
  }
  return text;
}

void choose_lines(RunRequest& request, const SweepChoices& choices) {
  Settings& settings = request.options.settings;
  if (settings.reference == "torch") {
    throw UserError("--reference torch cannot measure ulps: they are taken from the exact value");
  }
  // For the inputs that are judged as edge values are.
  settings.edge_values = true;
  settings.reference = "exact";
  CaseSources written{.lines = std::move(request.sources.lines)};
  std::vector<std::string> names;
  for (const std::string& word : request.sources.files) {
    std::error_code ignored;
    const bool is_file = word == "-" || std::filesystem::is_regular_file(word, ignored);
    (is_file ? written.files : contains(word, "(") ? written.lines : names).push_back(word);
  }
  if (names.empty() && written.files.empty() && written.lines.empty()) {
    throw UserError("no operator given: name an API, a glob such as 'torch.*', or a case line");
  }
  std::vector<std::string> lines;
  const auto add = [&](const Case& call, std::span<const DType> dtypes) {
    if (dtypes.empty()) lines.push_back(swept_line(call, std::nullopt, choices));
    for (const DType dtype : dtypes) lines.push_back(swept_line(call, dtype, choices));
  };
  for (const Case& call : calls_written(written)) add(call, choices.dtypes);
  for (const Case& call : calls_named(names, settings, choices.operands)) {
    choices.dtypes.empty() ? add(call, kUsualDtypes) : add(call, choices.dtypes);
  }
  request.sources = {.lines = std::move(lines)};
}

int ulp_command(CommandLine& line) {
  SweepChoices choices;
  double max_ulp = -1;
  bool all_pairs = false;
  std::vector<std::string> names;
  for (const DTypeInfo& type : kDTypes) {
    if (is_sweepable(*dtype_named(type.name))) names.emplace_back(type.name);
  }
  line.option("--dtype", "NAME,...", "(default: a line's own, or else float16,bfloat16,float32)",
              each_of(names, [&](const std::string& name) {
                choices.dtypes.push_back(*dtype_named(name));
              }));
  line.option("--max-ulp", "X", "A larger error is a finding (default: what edge values report)",
              number_into(max_ulp));
  line.option("--range", "LOW,HIGH", "Only operands between these, both included",
              [&](const std::string& text) { choices.range = parse_range(text); });
  line.flag("--all-pairs", "Try every pair of two 16-bit operands, instead of searching",
            all_pairs);
  line.option("--operands", "N", "Of a glob's operators, only those with so many",
              whole_into(choices.operands, 1));
  const auto complete = [&](RunRequest& request) {
    request.options.settings.max_ulp = max_ulp;
    request.options.settings.all_pairs = all_pairs;
    choose_lines(request, choices);
  };
  return run_and_report(parse_run_request(
      line, {"ulp", complete, "API", "Names, globs such as 'torch.*', case lines or their files"}));
}

const Registration kUlp({Topic::running, "ulp",
                         "Measure element-wise operators' worst error over every input",
                         ulp_command});

}  // namespace
}  // namespace opdiff
