#include "report/ulp_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "base/text.h"
#include "case/printer.h"
#include "report/traits.h"
#include "tensor/access.h"
#include "ulp/tally.h"

namespace opdiff {
namespace {

// A sweep of all inputs has no noise. A search may be luckier in one run.
constexpr double kExhaustiveGrowth = 1.01;
constexpr double kSearchedGrowth = 1.25;
constexpr double kLeastUlpsGrown = 0.01;

// JSON has "nan" and "inf" as strings.
double ulp_number(const Json& value) {
  if (value.is_string()) return std::strtod(value.get<std::string>().c_str(), nullptr);
  return value.is_number() ? value.get<double>() : 0;
}

std::string numbers_text(const Json& list) {
  std::vector<double> numbers;
  for (const Json& value : list) numbers.push_back(ulp_number(value));
  return fmt::format("{}", fmt::join(numbers, ", "));
}

std::string sample_text(const Json& sample) {
  return fmt::format("at {} (is {}, should be {})", numbers_text(sample.at("at")),
                     numbers_text(sample.at("result")), numbers_text(sample.at("exact")));
}

struct UlpFigure {
  std::string name;
  double value;
  double most;  // that a later run may have
};

std::vector<UlpFigure> figures_of(const Outcome& outcome) {
  const Json ulp = ulp_details(outcome);
  std::vector<UlpFigure> figures;
  for (const std::string stage : {"forward", "backward"}) {
    if (!ulp.contains(stage) || ulp[stage].is_null()) continue;
    const Json& found = ulp[stage];
    const bool all = ulp.at("exhaustive");
    const auto add_error = [&](const std::string& name, const Json& value) {
      const double error = ulp_number(value);
      const double most = error * (all ? kExhaustiveGrowth : kSearchedGrowth) + kLeastUlpsGrown;
      figures.push_back({fmt::format("{}: {} in ulps", stage, name), error, most});
    };
    add_error(all ? "the largest error" : "the largest error found", found.at("max"));
    for (size_t kind = size_t(UlpKind::flushed); kind < kUlpKindNames.size(); ++kind) {
      const Json bin = found.at("apart").value(kUlpKindNames[kind], Json::object());
      const double count = bin.value("count", 0.0);
      figures.push_back({fmt::format("{}: the count of {}", stage, kUlpKindNames[kind]), count,
                         all || count == 0 ? count : INFINITY});
    }
    if (!all) continue;
    add_error("the mean error", found.at("mean"));
    // The largest of all may lie elsewhere, and hide it.
    for (const Json& binade : found.at("binades")) {
      add_error(fmt::format("the largest error from {}2^{}", binade.at("sign") < 0 ? "-" : "",
                            binade.at("exponent").get<int>()),
                binade.at("max"));
    }
  }
  return figures;
}

}  // namespace

Json ulp_details(const Outcome& outcome) {
  if (!contains(outcome.details, "\"ulp\":")) return {};
  return parse_json(outcome.details).value("ulp", Json());
}

Fields ulp_fields(const Json& ulp) {
  Fields fields = {
      {"inputs", fmt::format("{} {}; {} in a scalar tail too",
                             ulp.at("exhaustive") == true ? "all" : "a search of",
                             with_commas(ulp.at("inputs")), with_commas(ulp.at("tail_inputs")))}};
  for (const char* stage : {"forward", "backward"}) {
    const Json& found = ulp.at(stage);
    if (found.is_null()) continue;
    std::string text = "no result is measured";
    if (!found.at("max").is_null()) {
      text =
          fmt::format("at most {:.6g} ulps{}, {:.4g} on average; {:.6g}% correctly rounded",
                      ulp_number(found["max"]), found.at("in_tail") == true ? " (in a tail)" : "",
                      ulp_number(found["mean"]), 100 * ulp_number(found["correctly_rounded"]));
    }
    for (const Json& sample : found.at("worst")) {
      text += fmt::format("\n{:.6g} ulps {}", ulp_number(sample.at("max")), sample_text(sample));
    }
    for (const auto& item : found.at("apart").items()) {
      const Json& bin = item.value();
      text += fmt::format("\n{}: {}", item.key(), with_commas(bin.at("count")));
      if (bin.contains("result") && !bin["result"].empty()) text += ", as " + sample_text(bin);
    }
    fields.emplace_back(stage, text);
  }
  return fields;
}

SweepLabel::SweepLabel(const Row& row) {
  const Case call = try_parse(row.text).value_or(Case());
  std::vector<std::string> words;
  for (const Argument& argument : call.arguments) {
    if (argument.value.as<TensorRef>() != nullptr) continue;
    words.push_back((argument.keyword.empty() ? "" : argument.keyword + "=") +
                    print_value(argument.value, call));
  }
  if (!words.empty()) attributes = fmt::format("({})", fmt::join(words, ", "));
  for (size_t i = 0; i < call.tensors.size(); ++i) {
    const TensorSpec& tensor = call.tensors[i];
    if (std::ranges::count(operands, tensor.dtype) == 0) {
      dtype += (dtype.empty() ? "" : ",") + std::string(info(tensor.dtype).name);
    }
    operands.push_back(tensor.dtype);
    if (!tensor.range || (i > 0 && tensor.range == call.tensors[i - 1].range)) continue;
    attributes += fmt::format(" in [{:g}, {:g}]", (*tensor.range)[0], (*tensor.range)[1]);
  }
}

std::string operands_text(const Json& at, const std::vector<DType>& operands) {
  std::vector<std::string> texts;
  size_t next = 0;
  for (const DType dtype : operands) {
    std::vector<double> parts;
    while (std::ssize(parts) < parts_of(dtype)) parts.push_back(ulp_number(at.at(next++)));
    texts.push_back(element_text(from_numbers(dtype, {1}, parts), 0));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

std::vector<Measure> ulp_measures(const Outcome& outcome) {
  std::vector<Measure> measures;
  for (const UlpFigure& figure : figures_of(outcome)) {
    measures.push_back({hash_bytes(figure.name), figure.value, figure.most, 0});
  }
  return measures;
}

std::optional<std::string> grown_ulps(const Digest& before, const Outcome& after) {
  for (const UlpFigure& figure : figures_of(after)) {
    const Measure* old = before.find(hash_bytes(figure.name));
    if (old == nullptr || figure.value <= old->second) continue;
    return fmt::format("{} is {:.5g}, was {:.5g}", figure.name, figure.value, old->value);
  }
  return std::nullopt;
}

}  // namespace opdiff
