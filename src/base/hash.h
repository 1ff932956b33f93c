#pragma once

#include <cstdint>
#include <string_view>

namespace opdiff {

// XXH3. Stored ids and generated inputs derive from it, so it can never change.
uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);

}  // namespace opdiff
