#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/parallel.h"
#include "compare/screen_kernels.h"
#include "tensor/access.h"

namespace opdiff {

// Runs `body` once on each instruction set that this CPU has.
inline void on_every_target(const std::function<void()>& body) {
  for (const int64_t target : simd_targets()) {
    force_simd_target(target);
    SCOPED_TRACE(std::string(simd_target()));
    body();
  }
  force_simd_target(0);
}

template <class Body>
auto with_threads(int threads, Body body) {
  set_thread_limit(threads);
  auto result = body();
  set_thread_limit(1);
  return result;
}

// The fewest elements that are shared between two threads, and a ragged last chunk.
inline constexpr int64_t kThreaded = 7 * kChunk + 5;

inline std::vector<DType> all_dtypes() {
  std::vector<DType> all(kDTypes.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}

// A complex element takes two numbers.
inline Tensor vector_of(DType dtype, const std::vector<double>& numbers) {
  return from_numbers(dtype, {std::ssize(numbers) / parts_of(dtype)}, numbers);
}

inline Tensor view_of(const Tensor& base, Shape shape, Shape strides, int64_t offset = 0) {
  return {base.dtype, std::move(shape), std::move(strides),
          base.data + offset * size_of(base.dtype), base.owner};
}

// Sets one number of a contiguous tensor; a complex element has two.
inline void set_number(const Tensor& tensor, int64_t index, double value) {
  const DType part = info(tensor.dtype).part;
  encode(part, &value, 1, tensor.data + index * size_of(part));
}

inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data),
          static_cast<size_t>(tensor.size() * size_of(tensor.dtype))};
}

// The message of the UserError that `action` throws.
inline std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const UserError& error) {
    return error.what();
  }
  return "(not refused)";
}

class Scratch {
 public:
  Scratch() {
    std::string name = testing::TempDir() + "opdiff.XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw_errno("cannot create " + name);
    path_ = name;
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  std::string path() const { return path_; }
  // Returns the file's path.
  std::string write(const std::string& name, std::string_view content) const {
    make_folder((path_ / name).parent_path());
    write_file(path_ / name, content);
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace opdiff
