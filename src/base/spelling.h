#pragma once

#include <string_view>

namespace opdiff {

// Whether the two differ by no more than a slip of the hand: one letter added, dropped, changed or
// swapped with its neighbour, or two in a name of ten letters or more.
bool is_near(std::string_view typed, std::string_view name);

}  // namespace opdiff
