#include "sweep/measurement.h"

#include <bit>
#include <cmath>

namespace opdiff {
namespace {

bool may_be_wrong(UlpKind kind, const UlpSample& sample) {
  const bool has_error = kind == UlpKind::subnormal || kind == UlpKind::limit;
  return kind >= UlpKind::flushed || (has_error && sample.error > 1);
}

Json direction_json(const Measurement& measurement, Stage stage) {
  UlpTally both = measurement.of(Placing::body, stage).tally;
  both.merge(measurement.of(Placing::tail, stage).tally);
  Json json = tally_json(both);
  json["in_tail"] = measurement.worst_placing(stage) == Placing::tail;
  // float64 has thousands.
  for (Json& binade : json["binades"]) {
    Json brief;
    for (const char* key : {"sign", "exponent", "count", "max", "at"}) brief[key] = binade[key];
    brief["mean"] = binade["sum"].get<double>() / binade["count"].get<double>();
    binade = std::move(brief);
  }
  return json;
}

}  // namespace

void SweepTally::add(const UlpTally& later) {
  tally.merge(later);
  for (const auto& [kind, bin] : later.apart) {
    if (bin.worst.at.empty() || !may_be_wrong(kind, bin.worst)) continue;
    const double x = bin.worst.at[0];
    suspects.try_emplace({kind, std::isfinite(x) ? UlpTally::binade_of(x) : 0}, bin.worst.at);
  }
}

void Measurement::merge(const Measurement& later) {
  inputs += later.inputs;
  tail_inputs += later.tail_inputs;
  screened &= later.screened;
  for (size_t i = 0; i < tallies.size(); ++i) {
    tallies[i].tally.merge(later.tallies[i].tally);
    tallies[i].suspects.insert(later.tallies[i].suspects.begin(), later.tallies[i].suspects.end());
  }
}

std::string Measurement::to_text() const {
  Json json = {{"inputs", inputs}, {"tail_inputs", tail_inputs}, {"screened", screened}};
  for (const SweepTally& one : tallies) {
    Json suspects = Json::array();
    for (const auto& [key, at] : one.suspects) {
      Json& entry = suspects.emplace_back(Json::array({key.first, key.second}));
      for (const double x : at) entry.push_back(std::bit_cast<uint64_t>(x));
    }
    json["tallies"].push_back(
        {{"tally", tally_json(one.tally)}, {"suspects", std::move(suspects)}});
  }
  return opdiff::to_text(json);
}

Measurement Measurement::from_text(std::string_view text) {
  const Json json = parse_json(text);
  Measurement read{json.at("inputs"), json.at("tail_inputs"), json.at("screened")};
  for (size_t i = 0; i < read.tallies.size(); ++i) {
    const Json& one = json.at("tallies").at(i);
    read.tallies[i].tally = tally_from(one.at("tally"));
    for (const Json& entry : one.at("suspects")) {
      auto& at = read.tallies[i].suspects[{entry.at(0).get<UlpKind>(), entry.at(1).get<int>()}];
      for (size_t k = 2; k < entry.size(); ++k) {
        at.push_back(std::bit_cast<double>(entry[k].get<uint64_t>()));
      }
    }
  }
  return read;
}

Placing Measurement::worst_placing(Stage stage) const {
  const auto largest = [&](Placing placing) {
    return of(placing, stage).tally.measured().worst.error;
  };
  return largest(Placing::tail) > largest(Placing::body) ? Placing::tail : Placing::body;
}

Json Measurement::details(bool exhaustive, bool has_gradients) const {
  return {{"inputs", inputs},
          {"exhaustive", exhaustive},
          {"tail_inputs", tail_inputs},
          {"forward", direction_json(*this, Stage::forward)},
          {"backward", has_gradients ? direction_json(*this, Stage::backward) : Json()}};
}

}  // namespace opdiff
