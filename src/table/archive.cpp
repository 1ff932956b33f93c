#include "table/archive.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>

#include "base/error.h"
#include "table/csv.h"

namespace opdiff {

size_t spend(const TextSource& source, const std::string& name, size_t& allowance) {
  const size_t before = allowance;
  while (const size_t size = source().size()) {
    if (size > allowance)
      throw UserError(fmt::format("{} holds more than {} MiB", name, kLargestTable >> 20));
    allowance -= size;
  }
  return before - allowance;
}

ZipFile::ZipFile(const Rereadable& bytes, std::string name, size_t& allowance)
    : name_(std::move(name)), allowance_(&allowance) {
  size_t packed = kLargestTable;
  bytes_.reserve(spend(bytes(), name_, packed));
  const TextSource pieces = bytes();
  for (std::string piece; !(piece = pieces()).empty();) bytes_ += piece;
  zip_source_t* source = zip_source_buffer_create(bytes_.data(), bytes_.size(), 0, nullptr);
  zip_t* opened = source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, nullptr);
  if (opened == nullptr) {
    zip_source_free(source);
    throw UserError(name_ + " is damaged or cut short");
  }
  zip_ = {opened, zip_discard};
}

std::vector<std::string> ZipFile::members() const {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
    if (const char* name = zip_get_name(zip_.get(), i, 0)) names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

bool ZipFile::has(const std::string& member) const {
  return zip_name_locate(zip_.get(), member.c_str(), 0) >= 0;
}

Rereadable ZipFile::open(const std::string& member) const {
  Rereadable content = [this, member]() -> TextSource {
    const std::string place = fmt::format("{}: {}: ", name_, member);
    zip_file_t* opened = zip_fopen(zip_.get(), member.c_str(), 0);
    if (opened == nullptr) throw UserError(place + zip_strerror(zip_.get()));
    return [place, file = std::shared_ptr<zip_file_t>(opened, zip_fclose)] {
      std::string piece(1 << 16, '\0');
      const zip_int64_t size = zip_fread(file.get(), piece.data(), piece.size());
      if (size < 0) throw UserError(place + zip_file_strerror(file.get()));
      piece.resize(size);
      return piece;
    };
  };
  // The sizes that an archive states may be false.
  spend(content(), name_, *allowance_);
  return content;
}

}  // namespace opdiff
