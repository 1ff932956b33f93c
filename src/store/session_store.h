// The store of a pytest session: the rows of its calls of `opdiff.check`. Nothing resumes it.
#pragma once

#include "store/store.h"

namespace opdiff {

class SessionStore {
 public:
  // Moves an earlier session's rows to DIR/earlier/N; with `keeps_only_last`, in place of the older
  // ones. Throws UserError if the folder is in use, or holds a command's run.
  SessionStore(const std::filesystem::path& folder, uint64_t seed, bool keeps_only_last);

  // The rows of one call in `test`. `rerun` is the command that runs that test again.
  void add(std::vector<Row> rows, const std::string& test, const std::string& rerun);
  void note_version(const std::string& framework, const std::string& version);
  // Unless it is `whole`, and until then, reports say that the session is incomplete.
  void finish(bool whole);

 private:
  void record();

  Store store_;
  uint64_t seed_;
  std::map<std::string, std::string> versions_;
  std::map<std::string, uint64_t> calls_;  // by test
};

bool is_unfinished_session(const Store& store);
// For a row of a session, the command that runs its test. Empty for any other.
std::string test_command(const Row& row);

}  // namespace opdiff
