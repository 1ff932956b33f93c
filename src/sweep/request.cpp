#include "sweep/request.h"

#include <fmt/format.h>

#include "base/text.h"
#include "verdict/failures.h"

namespace opdiff {

std::string part_request(int64_t part, int64_t parts) {
  return fill_id("part", int(part),
                 parts == 1 ? "the sweep's inputs" : fmt::format("part {} of {}", part + 1, parts));
}

std::string verdict_request(const Measurement& sum) { return "sum/" + sum.to_text(); }

std::string witness_request(const Witness& witness, std::string_view name) {
  return fmt::format("{}/{},{}/{}", name_of(witness.placing), name_of(witness.stage),
                     fmt::join(witness.at, ","), name);
}

SweepRequest::SweepRequest(std::string_view text) {
  const std::string_view family = family_of_fill(text);
  if (family == text) return;
  const std::string_view rest = text.substr(family.size() + 1);
  if (family == "sum") {
    sum = Measurement::from_text(rest);
    return;
  }
  const std::vector<std::string> words = split(rest.substr(0, rest.find('/')), ',');
  if (family == "part") part = std::stoll(words.at(0));
  if (const auto placing = from_name<Placing>(family)) {
    witness = {*placing, from_name<Stage>(words.at(0)).value_or(Stage::forward)};
    for (size_t i = 1; i < words.size(); ++i) {
      witness->at.push_back(std::strtod(words[i].c_str(), nullptr));
    }
  }
}

}  // namespace opdiff
