#include "engine/stores.h"

namespace opdiff::engine {

Stores::Stores(std::filesystem::path folder, std::string_view mode)
    : folder_(std::move(folder)), mode_(mode) {
  if (folder_.empty()) folder_ = temporary_.emplace("engine").path();
  while (std::filesystem::exists(path_of(number_ + 1))) ++number_;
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
