#include "ulp/tally.h"

#include <algorithm>
#include <cmath>

namespace opdiff {
namespace {

// Makes every exponent positive.
constexpr int kBinadeBias = 1100;

void merge_bin(UlpBin& into, const UlpBin& later) {
  into.count += later.count;
  into.rounded += later.rounded;
  into.sum += later.sum;
  if (later.worst.error > into.worst.error) into.worst = later.worst;
}

Json numbers_json(const std::vector<double>& numbers) {
  Json list = Json::array();
  for (const double x : numbers) {
    list.push_back(std::isfinite(x) ? Json(x) : std::isnan(x) ? "nan" : x > 0 ? "inf" : "-inf");
  }
  return list;
}

std::vector<double> numbers_from(const Json& list) {
  std::vector<double> numbers;
  for (const Json& x : list) {
    numbers.push_back(x.is_string() ? std::stod(x.get<std::string>()) : x.get<double>());
  }
  return numbers;
}

Json sample_json(const UlpSample& sample, Json into = Json::object()) {
  into["max"] = sample.error;
  into["at"] = numbers_json(sample.at);
  into["operand"] = sample.operand;
  into["result"] = numbers_json(sample.result);
  into["exact"] = numbers_json(sample.exact);
  into["exact_rest"] = numbers_json(sample.exact_rest);
  return into;
}

UlpSample sample_from(const Json& json) {
  return {json.at("max"),
          numbers_from(json.at("at")),
          json.at("operand"),
          numbers_from(json.at("result")),
          numbers_from(json.at("exact")),
          numbers_from(json.at("exact_rest"))};
}

Json bin_json(const UlpBin& bin, Json into = Json::object()) {
  into["count"] = bin.count;
  into["rounded"] = bin.rounded;
  into["sum"] = bin.sum;
  return sample_json(bin.worst, std::move(into));
}

UlpBin bin_from(const Json& json) {
  return {json.at("count"), json.at("rounded"), json.at("sum"), sample_from(json)};
}

}  // namespace

int UlpTally::binade_of(double x) {
  if (x == 0 || !std::isfinite(x)) return 0;
  return (x < 0 ? -1 : 1) * (std::ilogb(x) + kBinadeBias);
}

void UlpTally::keep_if_worst(const UlpSample& sample) {
  if (worst.size() == kWorst && sample.error <= worst.back().error) return;
  // An input can come twice, as in a vector's body and in its tail.
  const auto same = std::ranges::find_if(worst, [&](const UlpSample& other) {
    return other.at == sample.at && other.operand == sample.operand;
  });
  if (same != worst.end()) {
    if (same->error >= sample.error) return;
    worst.erase(same);
  }
  worst.insert(std::ranges::upper_bound(worst, sample.error, std::greater(), &UlpSample::error),
               sample);
  if (worst.size() > kWorst) worst.pop_back();
}

void UlpTally::merge(const UlpTally& later) {
  for (const UlpSample& sample : later.worst) keep_if_worst(sample);
  for (const auto& [binade, bin] : later.binades) merge_bin(binades[binade], bin);
  for (const auto& [kind, bin] : later.apart) merge_bin(apart[kind], bin);
  overruled += later.overruled;
}

UlpBin UlpTally::measured() const {
  UlpBin all;
  for (const auto& [binade, bin] : binades) merge_bin(all, bin);
  if (!worst.empty()) all.worst = worst[0];
  return all;
}

Json tally_json(const UlpTally& tally) {
  const UlpBin all = tally.measured();
  const auto if_any = [&](double x) { return all.count > 0 ? Json(x) : Json(); };
  const auto count = static_cast<double>(all.count);
  Json json = Json::object();
  json["max"] = if_any(all.worst.error);
  json["at"] = numbers_json(all.worst.at);
  json["mean"] = if_any(all.sum / count);
  json["measured"] = all.count;
  json["correctly_rounded"] = if_any(static_cast<double>(all.rounded) / count);
  json["overruled"] = tally.overruled;
  json["worst"] = Json::array();
  for (const UlpSample& sample : tally.worst) json["worst"].push_back(sample_json(sample));
  json["binades"] = Json::array();
  for (const auto& [binade, bin] : tally.binades) {
    Json place = Json::object();
    place["sign"] = std::clamp(binade, -1, 1);
    place["exponent"] = binade == 0 ? 0 : std::abs(binade) - kBinadeBias;
    json["binades"].push_back(bin_json(bin, std::move(place)));
  }
  json["apart"] = Json::object();
  for (const auto& [kind, bin] : tally.apart) {
    json["apart"][kUlpKindNames[static_cast<size_t>(kind)]] = bin_json(bin);
  }
  return json;
}

UlpTally tally_from(const Json& json) {
  UlpTally tally;
  tally.overruled = json.at("overruled");
  for (const Json& sample : json.at("worst")) tally.worst.push_back(sample_from(sample));
  for (const Json& bin : json.at("binades")) {
    const int binade = bin.at("sign").get<int>() * (bin.at("exponent").get<int>() + kBinadeBias);
    tally.binades[binade] = bin_from(bin);
  }
  for (size_t kind = 0; kind < kUlpKindNames.size(); ++kind) {
    const auto bin = json.at("apart").find(kUlpKindNames[kind]);
    if (bin != json.at("apart").end()) tally.apart[static_cast<UlpKind>(kind)] = bin_from(*bin);
  }
  return tally;
}

}  // namespace opdiff
