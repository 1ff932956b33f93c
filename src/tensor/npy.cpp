#include "tensor/npy.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/error.h"
#include "base/file.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr size_t kPreamble = 10;
constexpr size_t kHeaderAlignment = 64;

bool numpy_lacks(DType dtype) {
  return is_inexact(dtype) && size_of(dtype) < 4 && dtype != DType::float16;
}

DType stored_dtype(DType dtype) {
  if (dtype == DType::complex32) return DType::complex64;
  return numpy_lacks(dtype) ? DType::float32 : dtype;
}

}  // namespace

std::string npy_code(DType dtype) {
  // By Category.
  constexpr std::string_view kKinds = "bifc";
  if (dtype == DType::complex32) return "f2";
  const char kind = numpy_lacks(dtype)           ? 'V'
                    : info(dtype).name[0] == 'u' ? 'u'
                                                 : kKinds[size_t(info(dtype).category)];
  return fmt::format("{}{}", kind, size_of(dtype));
}

std::string npy_header(DType dtype, Shape shape) {
  if (dtype == DType::complex32) shape.push_back(2);
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", npy_code(dtype),
                  fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  text.append(kHeaderAlignment - 1 - (kPreamble + text.size()) % kHeaderAlignment, ' ')
      .append("\n");
  return std::string(kNpyMagic) + '\1' + '\0' + char(text.size() & 0xff) + char(text.size() >> 8) +
         text;
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const DType dtype = stored_dtype(tensor.dtype);
  const Tensor packed =
      dtype == tensor.dtype && tensor.is_contiguous() ? tensor : convert(tensor, dtype);
  const std::string_view bytes(reinterpret_cast<const char*>(packed.data),
                               packed.size() * size_of(dtype));
  const Fd file = open_file(path, O_WRONLY | O_CREAT | O_TRUNC);
  if (!write_all(file.get(), npy_header(dtype, packed.shape)) || !write_all(file.get(), bytes)) {
    throw_errno("cannot write " + path.string());
  }
}

}  // namespace opdiff
