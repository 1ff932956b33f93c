#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace opdiff {

// The cases that one input held when a run last read it. With this a store can tell a line that
// was deleted from one that another file brought, and a finished run from one that was killed.
struct Source {
  std::string name;      // a file's absolute path, or "-" or "--case"
  std::string relative;  // that path from the store's folder, since both may move; else empty
  std::string shard;     // "2/8", or empty
  std::vector<uint64_t> cases;       // their identities, sorted
  std::set<std::string> unfinished;  // the checks for which a case may still lack its row
};

}  // namespace opdiff
