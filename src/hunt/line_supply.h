// The generated lines of a hunt's APIs: those of its shard, each once, from where it last stopped.
#pragma once

#include <unordered_set>

#include "generate/generator.h"
#include "hunt/features.h"
#include "pool/run_options.h"
#include "verdict/row.h"

namespace opdiff {

class LineSupply {
 public:
  // Throws UserError if a statement does not parse, or --skip leaves no API.
  LineSupply(const std::vector<ApiDescription>& apis, const RunOptions& options);

  // The APIs are numbered from 0.
  size_t size() const { return streams_.size(); }
  const std::string& name(size_t api) const { return streams_[api].name; }
  std::optional<size_t> api_of(const Row& row) const;
  std::set<std::string> frameworks() const { return frameworks_; }
  // Less for another name of an operator that is among them too.
  std::vector<double> weights() const;

  // Null if the API has no more.
  SharedLine draw(size_t api);
  void leave_out(uint64_t identity) { drawn_.insert(identity); }
  // The number of the API's next line.
  uint64_t& position(size_t api) { return streams_[api].position; }
  // Why the generator has given the API no line at all; empty if it has.
  std::string complaint(size_t api) const;
  bool is_exhausted(size_t api) const { return streams_[api].exhausted; }

 private:
  struct Stream {
    std::string name;
    std::string record;
    LineGenerator generator;
    uint64_t position = 0;
    bool any_line = false;
    bool exhausted = false;
  };

  const RunOptions& options_;
  Shard shard_;  // of the lines
  std::vector<Stream> streams_;
  std::map<std::string, size_t, std::less<>> numbers_;
  std::set<std::string> frameworks_;
  std::unordered_set<uint64_t> drawn_;
};

}  // namespace opdiff
