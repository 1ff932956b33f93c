// One of the exact reference's operators as an ExactFunction, without Python.
#pragma once

#include <fmt/format.h>

#include "exact/pass.h"
#include "ulp/exact_function.h"

namespace opdiff {

struct NamedFunction {
  std::string name;
  std::vector<double> numbers;  // the arguments after the operands
  std::string text;             // a last one
  std::vector<DType> dtypes = {DType::float32};

  Json trace() const {
    Json steps = Json::array(), arguments = Json::array();
    const auto add = [&](const std::string& step, const Json& given) {
      steps.push_back({{"name", step}, {"arguments", given}, {"dtype", info(dtypes[0]).name}});
    };
    for (size_t i = 0; i < dtypes.size(); ++i) {
      add("operand", Json::array());
      arguments.push_back({{"step", i}});
    }
    for (const double x : numbers) arguments.push_back({{"number", fmt::format("{:a}", x)}});
    if (!text.empty()) arguments.push_back(text);
    add(name, arguments);
    return {{"steps", steps}, {"result", dtypes.size()}};
  }

  ExactAnswer operator()(std::span<const Tensor> operands, bool slopes) const {
    exact::Pass pass({.limit = 1 << 30});
    exact::Values arguments;
    for (size_t i = 0; i < operands.size(); ++i) {
      arguments.emplace_back(pass.input(operands[i], dtypes[i], slopes));
    }
    arguments.insert(arguments.end(), numbers.begin(), numbers.end());
    if (!text.empty()) arguments.emplace_back(text);
    const exact::Value result = pass.apply(*exact::find_operator(name), arguments, {});
    const std::vector<exact::Quad> all = pass.numbers(result.variable());
    const int parts = parts_of(dtypes[0]);
    const int64_t each = operands[0].size() * parts;
    ExactAnswer answer{parts, {all.begin(), all.begin() + each}, {}, trace()};
    for (auto next = all.begin() + each; next != all.end(); next += each) {
      answer.slopes.emplace_back(next, next + each);
    }
    return answer;
  }
};

}  // namespace opdiff
