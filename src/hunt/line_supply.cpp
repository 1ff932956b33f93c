#include "hunt/line_supply.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "pool/worker_groups.h"
#include "run/start.h"

namespace opdiff {
namespace {

constexpr double kWeightOfAlias = 0.2;
// In a row, after which an API counts as having no more lines.
constexpr int kMostUselessLines = 300;

}  // namespace

LineSupply::LineSupply(const std::vector<ApiDescription>& apis, const RunOptions& options)
    : options_(options), shard_(options.shard.value_or(Shard())) {
  std::vector<const ApiDescription*> wanted;
  std::map<std::string, uint64_t> records;
  for (const ApiDescription& api : apis) {
    const auto skips = [&](const std::string& glob) { return matches_glob(glob, api.api); };
    if (std::ranges::any_of(options.skip, skips)) continue;
    wanted.push_back(&api);
    records.try_emplace(api.record, records.size());
  }
  if (wanted.empty()) throw UserError("--skip leaves no API to hunt in");
  // Whole operators if there are enough, so that no two shards find and shrink the same cause.
  const Shard of_records =
      std::ssize(records) >= shard_.count ? std::exchange(shard_, {}) : Shard();
  for (const ApiDescription* api : wanted) {
    if (!of_records.holds(records[api->record])) continue;
    numbers_[api->api] = streams_.size();
    frameworks_.insert(framework_of(api->callee));
    streams_.push_back({api->api, api->record, LineGenerator(*api, options.settings.seed)});
  }
}

std::optional<size_t> LineSupply::api_of(const Row& row) const {
  auto found = numbers_.find(row.api);
  // A custom operator is called through another name.
  if (found == numbers_.end() && row.operator_name.starts_with("custom.")) {
    found = numbers_.find(row.operator_name);
  }
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<double> LineSupply::weights() const {
  std::vector<double> weights;
  weights.reserve(streams_.size());
  for (const Stream& stream : streams_) {
    const bool is_alias = stream.record != stream.name && numbers_.contains(stream.record);
    weights.push_back(is_alias ? kWeightOfAlias : 1);
  }
  return weights;
}

SharedLine LineSupply::draw(size_t api) {
  Stream& stream = streams_[api];
  for (int useless = 0; useless < kMostUselessLines;) {
    std::optional<std::string> text = stream.generator.line(stream.position++);
    SharedLine line = text ? read_hunt_line(std::move(*text)) : nullptr;
    stream.any_line |= line != nullptr;
    if (line && drawn_.insert(line->identity).second) {
      if (!shard_.holds(line->identity)) continue;
      if (!is_excluded(options_, line->api, line->text)) return line;
    }
    ++useless;
  }
  stream.exhausted = true;
  return nullptr;
}

std::string LineSupply::complaint(size_t api) const {
  const Stream& stream = streams_[api];
  return stream.exhausted && !stream.any_line ? stream.generator.complaint() : "";
}

}  // namespace opdiff
