#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

namespace opdiff {
namespace {

// Below this a thread costs more to start than it saves.
constexpr int64_t kChunksPerThread = 4;

std::atomic<int> thread_limit = 1;

}  // namespace

void set_thread_limit(int threads) { thread_limit = std::max(threads, 1); }

void for_each_chunk(int64_t elements, const std::function<void(int64_t, int64_t, int64_t)>& body) {
  const int64_t chunks = chunk_count(elements);
  const int64_t threads = std::clamp<int64_t>(chunks / kChunksPerThread, 1, thread_limit);
  // Threads take runs of chunks, so that two never fault in the same huge page.
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t first; (first = next.fetch_add(kChunksPerThread)) < chunks;) {
      for (int64_t chunk = first; chunk < std::min(first + kChunksPerThread, chunks); ++chunk) {
        body(chunk, chunk * kChunk, std::min(elements, (chunk + 1) * kChunk));
      }
    }
  };
  std::vector<std::future<void>> helpers;
  for (int64_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (auto& helper : helpers) helper.get();
}

}  // namespace opdiff
