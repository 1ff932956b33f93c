#include "tensor/npy.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr size_t kPreamble = 10;
constexpr size_t kAlignment = 64;

DType stored_dtype(DType dtype) {
  if (dtype == DType::complex32) return DType::complex64;
  const bool lacking = is_inexact(dtype) && size_of(dtype) < 4 && dtype != DType::float16;
  return lacking ? DType::float32 : dtype;
}

std::string header(DType dtype, const Shape& shape) {
  // By Category.
  constexpr std::string_view kCodes = "bifc";
  const char code = info(dtype).name[0] == 'u' ? 'u' : kCodes[size_t(info(dtype).category)];
  std::string text =
      fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", code,
                  size_of(dtype), fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  text.append(kAlignment - 1 - (kPreamble + text.size()) % kAlignment, ' ').append("\n");
  return std::string("\x93NUMPY\x01\x00", 8) + char(text.size() & 0xff) + char(text.size() >> 8) +
         text;
}

}  // namespace

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const DType dtype = stored_dtype(tensor.dtype);
  const Tensor packed =
      dtype == tensor.dtype && tensor.is_contiguous() ? tensor : convert(tensor, dtype);
  const std::string_view bytes(reinterpret_cast<const char*>(packed.data),
                               packed.size() * size_of(dtype));
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!write_all(file.get(), header(dtype, packed.shape)) || !write_all(file.get(), bytes)) {
    throw_errno("cannot write " + path.string());
  }
}

}  // namespace opdiff
