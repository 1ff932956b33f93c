#include "sweep/flat.h"

#include <algorithm>
#include <cstring>

#include "tensor/access.h"

namespace opdiff {

Tensor gathered(const Tensor& flat, std::span<const int64_t> indices) {
  Tensor chosen = allocate(flat.dtype, {std::ssize(indices)});
  const int bytes = size_of(flat.dtype);
  for (size_t i = 0; i < indices.size(); ++i) {
    std::memcpy(chosen.data + i * bytes, flat.data + indices[i] * bytes, bytes);
  }
  return chosen;
}

std::vector<Tensor> gathered(std::span<const Tensor> flat, std::span<const int64_t> indices) {
  std::vector<Tensor> all;
  for (const Tensor& one : flat) all.push_back(gathered(one, indices));
  return all;
}

Tensor sliced(const Tensor& flat, int64_t first, int64_t count) {
  return {flat.dtype, {count}, {1}, flat.data + first * size_of(flat.dtype), flat.owner};
}

std::vector<Tensor> sliced(std::span<const Tensor> flat, int64_t first, int64_t count) {
  std::vector<Tensor> all;
  for (const Tensor& one : flat) all.push_back(sliced(one, first, count));
  return all;
}

std::vector<Tensor> cycled(std::span<const Tensor> flat, int64_t length) {
  const int64_t size = flat[0].size();
  if (size == length) return {flat.begin(), flat.end()};
  std::vector<int64_t> indices(length);
  for (int64_t i = 0; i < length; ++i) indices[i] = i % size;
  return gathered(flat, indices);
}

std::vector<double> input_at(std::span<const Tensor> operands, int64_t index) {
  std::vector<double> input;
  for (const Tensor& operand : operands) {
    std::ranges::copy(to_numbers(sliced(operand, index, 1)), std::back_inserter(input));
  }
  return input;
}

}  // namespace opdiff
