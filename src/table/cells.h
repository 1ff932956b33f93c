// Takes typed values from a row's cells, and says which column is at fault.
#pragma once

#include <stdexcept>

#include "case/literal.h"
#include "tensor/tensor.h"

namespace opdiff {

// TTK's word for what cannot run on this machine.
inline constexpr std::string_view kUnsupported = "UNSUPPORTED";
inline constexpr std::string_view kAmbiguous = "CASE_FIELD_AMBIGUOUS";

class RowError : public std::runtime_error {
 public:
  RowError(std::string_view why, std::string_view column, const std::string& cause)
      : std::runtime_error("column " + std::string(column) + ": " + cause), reason(why) {}

  std::string_view reason;  // one of TTK's
};

// Everything throws a RowError that names the column last asked for.
class CellReader {
 public:
  explicit CellReader(const Literal& cells) : cells_(cells) {}

  // None if it is empty.
  const Literal& cell(std::string column);
  [[noreturn]] void fail(const std::string& cause, std::string_view reason = kAmbiguous) const;
  [[noreturn]] void expected(std::string_view what, const Literal& found) const;

  int64_t integer(const Literal& value) const;
  int64_t natural(const Literal& value) const;
  Shape extents(const Literal& value) const;
  // The same for a tensor's shape, whose elements must be countable.
  Shape sized(const Literal& value) const;

  using Test = bool (*)(const Literal&);
  // A column's entry for each of `count` things: one serves all, and `pad` allows too few.
  std::vector<Literal> spread(const Literal& value, size_t count, Test is_entry, bool pad,
                              std::string_view noun) const;

 private:
  const Literal& cells_;
  std::string column_;
};

}  // namespace opdiff
