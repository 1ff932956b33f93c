#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace opdiff {

// An enum gets its names by declaring `constexpr auto& names_of(Enum)` beside itself, which
// returns an array of string_view in the enum's order.
template <class Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value)[static_cast<size_t>(value)];
}

template <class Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  const auto& names = names_of(Enum{});
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<Enum>(i);
  }
  return std::nullopt;
}

}  // namespace opdiff
