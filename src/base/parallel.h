#pragma once

#include <cstdint>
#include <functional>

namespace opdiff {

// Work on a tensor is cut into chunks of this many elements whatever the thread count, and the
// chunks' results are combined in order, so no statistic depends on the thread count.
inline constexpr int64_t kChunk = int64_t{1} << 18;

inline int64_t chunk_count(int64_t elements) { return (elements + kChunk - 1) / kChunk; }

// How many threads for_each_chunk may use in this process. It starts at 1.
void set_thread_limit(int threads);

// Calls body(chunk, begin, end) for each chunk of [0, elements). No thread outlives the call.
void for_each_chunk(int64_t elements, const std::function<void(int64_t, int64_t, int64_t)>& body);

}  // namespace opdiff
