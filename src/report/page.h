#pragma once

#include <string_view>

namespace opdiff {

// The files of src/report/page/ as one document, put together by cmake/assets.cmake.
extern const std::string_view kPage;

}  // namespace opdiff
