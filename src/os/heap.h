// The kernel takes longer to hand out fresh pages than an element-wise case takes to run, so a
// worker keeps its heap from one large case to the next. It gives the memory back as soon as
// anything else comes, since no reservation covers it between cases.
#pragma once

#include <random>
#include <vector>

namespace opdiff {

class WorkerHeap {
 public:
  WorkerHeap() { keep_freed_memory(false); }

  // Before a large case allocates.
  void prepare(double bytes);
  // After any case, with what it was granted; 0 if it was small or did not run.
  void finish(double bytes);
  void release();
  // Moves the next allocations, so that a stray write hits something else. The memory that this
  // takes is freed only with the worker.
  void shift();
  // Has the allocator go through its free blocks. It aborts at one that was overwritten.
  static void inspect();
  bool holds_memory() const { return held_ > 0; }

 private:
  static void keep_freed_memory(bool keep);

  double held_ = 0;
  std::minstd_rand random_{std::random_device()()};
  std::vector<std::vector<char>> ballast_;
};

// Zeroed memory for munmap to free, cut from a larger mapping that asks for huge pages. `bytes` is
// a multiple of the page size. Null if there is none. For one thread at a time.
void* carve_from_huge_pages(size_t bytes);
// Moves the full anonymous mappings onto huge pages, such as the CUDA libraries' static data. Where
// the kernel cannot, nothing changes.
void collapse_into_huge_pages();

}  // namespace opdiff
