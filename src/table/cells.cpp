#include "table/cells.h"

#include <fmt/format.h>

#include "base/text.h"

namespace opdiff {
namespace {

constexpr size_t kMostDimensions = 64;
constexpr int64_t kMostElements = int64_t{1} << 56;

}  // namespace

const Literal& CellReader::cell(std::string column) {
  column_ = std::move(column);
  return cells_[column_];
}

void CellReader::fail(const std::string& cause, std::string_view reason) const {
  throw RowError(reason, column_, cause);
}

void CellReader::expected(std::string_view what, const Literal& found) const {
  fail(fmt::format("expected {}, not {}", what, shorten(repr(found), 80)));
}

int64_t CellReader::integer(const Literal& value) const {
  if (value.kind != Literal::integer || value.whole != value.as_integer())
    expected("an integer", value);
  return value.as_integer();
}

int64_t CellReader::natural(const Literal& value) const {
  if (integer(value) < 0 || integer(value) > kMostElements) expected("a size of 0 or more", value);
  return value.as_integer();
}

Shape CellReader::extents(const Literal& value) const {
  if (!value.is_sequence() || value.items.size() > kMostDimensions) expected("a shape", value);
  Shape shape;
  for (const Literal& item : value.items) shape.push_back(natural(item));
  return shape;
}

Shape CellReader::sized(const Literal& value) const {
  Shape shape = extents(value);
  if (checked_element_count(shape).value_or(INT64_MAX) > kMostElements) fail("too many elements");
  return shape;
}

std::vector<Literal> CellReader::spread(const Literal& value, size_t count, Test is_entry, bool pad,
                                        std::string_view noun) const {
  if (is_entry(value) && !(value.is_sequence() && value.items.empty()))
    return std::vector<Literal>(count, value);
  if (!value.is_sequence()) expected("a tuple", value);
  std::vector<Literal> entries = value.items;
  if (entries.size() == 1) return std::vector<Literal>(count, entries[0]);
  if (entries.size() > count || (entries.size() < count && !pad && !entries.empty())) {
    fail(fmt::format("{} for {}", counted(std::ssize(entries), "value"),
                     counted(int64_t(count), noun)));
  }
  entries.resize(count);
  return entries;
}

}  // namespace opdiff
