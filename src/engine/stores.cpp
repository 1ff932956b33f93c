#include "engine/stores.h"

#include <cstdlib>

#include "base/error.h"

namespace opdiff::engine {

Stores::Stores(std::filesystem::path folder, std::string_view mode)
    : folder_(std::move(folder)), mode_(mode), temporary_(folder_.empty()) {
  if (temporary_) {
    std::string name = std::filesystem::temp_directory_path() / "opdiff-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw_errno("cannot create " + name);
    folder_ = name;
  }
  while (std::filesystem::exists(path_of(number_ + 1))) ++number_;
}

Stores::~Stores() {
  store_.reset();
  std::error_code ignored;
  if (temporary_) std::filesystem::remove_all(folder_, ignored);
}

Store& Stores::current() {
  if (!store_) store_.emplace(Store::open_for_writing(path_of(number_)));
  return *store_;
}

Store& Stores::begin_another() {
  store_.reset();
  ++number_;
  return current();
}

std::filesystem::path Stores::path_of(int number) const {
  return folder_ / (mode_ + '-' + std::to_string(number));
}

}  // namespace opdiff::engine
