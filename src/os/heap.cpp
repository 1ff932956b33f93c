#include "os/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>
#include <utility>

namespace opdiff {
namespace {

// Beyond this, the holes in a heap could cost more memory than a prediction leaves spare.
constexpr double kMostKept = 1.5 * (1 << 30);
// glibc's own limits.
constexpr int kLargestFromHeap = 32 << 20;
constexpr int kMostMappings = 65536;

}  // namespace

void WorkerHeap::keep_freed_memory(bool keep) {
  mallopt(M_MMAP_THRESHOLD, kLargestFromHeap);
  mallopt(M_MMAP_MAX, keep ? 0 : kMostMappings);
  mallopt(M_TRIM_THRESHOLD, keep ? INT_MAX : 2 * kLargestFromHeap);
}

void WorkerHeap::prepare(double bytes) {
  if (bytes < 0.9 * held_ || bytes > kMostKept) release();
  keep_freed_memory(bytes <= kMostKept);
  held_ = bytes;
}

void WorkerHeap::finish(double bytes) {
  if (bytes == 0 || bytes > kMostKept) release();
}

void WorkerHeap::shift() {
  for (int i = 0; i < 4; ++i) ballast_.emplace_back(1 + random_() % (128U << 2 * i));
}

void WorkerHeap::inspect() { malloc_trim(0); }

void WorkerHeap::release() {
  if (held_ == 0) return;
  keep_freed_memory(false);
  malloc_trim(0);
  held_ = 0;
}

void* carve_from_huge_pages(size_t bytes) {
  constexpr size_t kMapping = 64 << 20;
  static char* next = nullptr;
  static size_t left = 0;
  if (bytes > left) {
    const size_t size = std::max(bytes, kMapping);
    void* mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return nullptr;
    madvise(mapping, size, MADV_HUGEPAGE);
    next = static_cast<char*>(mapping);
    left = size;
  }
  left -= bytes;
  return std::exchange(next, next + bytes);
}

void collapse_into_huge_pages() {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE, since Linux 6.1
  std::ifstream mappings("/proc/self/smaps");
  size_t begin = 0;
  size_t end = 0;
  for (std::string line; std::getline(mappings, line);) {
    if (line.find('-') < line.find(' ')) {
      size_t length = 0;
      begin = std::stoul(line, &length, 16);
      end = std::stoul(line.substr(length + 1), nullptr, 16);
    } else if (line.starts_with("Anonymous:")) {
      // A sparse one would grow.
      const size_t bytes = std::stoul(line.substr(line.find(' '))) << 10;
      if (bytes <= (end - begin) / 10 * 9) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      madvise(reinterpret_cast<void*>(begin), end - begin, kCollapse);
    }
  }
}

}  // namespace opdiff
