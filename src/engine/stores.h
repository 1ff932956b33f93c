#pragma once

#include "base/temporary_folder.h"
#include "store/store.h"

namespace opdiff::engine {

// A mode's stores: <mode>-1, <mode>-2 and so on. A log folder is used with many settings and
// builds, and a store with only one. Everything here throws UserError.
class Stores {
 public:
  // With an empty `folder` they are temporary.
  Stores(std::filesystem::path folder, std::string_view mode);

  // The latest, opened or made on the first call.
  Store& current();
  Store& begin_another();

 private:
  std::filesystem::path path_of(int number) const;

  std::optional<TemporaryFolder> temporary_;
  std::filesystem::path folder_;
  std::string mode_;
  int number_ = 1;
  std::optional<Store> store_;
};

}  // namespace opdiff::engine
