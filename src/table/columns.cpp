#include "table/columns.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/spelling.h"
#include "base/text.h"
#include "case/parser.h"
#include "table/cells.h"

namespace opdiff {
namespace {

enum class Holds : uint8_t { text, value, signed_value, truth, whole };

constexpr std::array<std::pair<std::string_view, Holds>, 25> kColumns = {{
    {"testcase_name", Holds::text},
    {"api_name", Holds::text},
    {"tensor_view_shapes", Holds::value},
    {"tensor_dtypes", Holds::value},
    {"tensor_formats", Holds::value},
    {"tensor_storage_shapes", Holds::value},
    {"tensor_view_strides", Holds::value},
    {"tensor_view_offsets", Holds::value},
    {"output_tensor_indexes", Holds::value},
    {"inplace_input_indexes", Holds::value},
    {"attributes", Holds::signed_value},
    {"golden_api", Holds::text},
    {"input_data_ranges", Holds::signed_value},
    {"precision_tolerances", Holds::value},
    {"absolute_precision", Holds::value},
    {"is_enabled", Holds::truth},
    {"priority", Holds::whole},
    {"soc_series", Holds::text},
    {"device_ids", Holds::text},
    {"remark", Holds::text},
    {"network_name", Holds::text},
    {"batch_axis", Holds::value},
    {"batch_slice_info", Holds::value},
    {"batch_seed", Holds::value},
    {"manual_xpu_binaries", Holds::text},
}};

constexpr std::array<std::string_view, 11> kLabels = {
    "remark", "network_name", "priority", "is_enabled", "soc_series", "remarks",
    "note",   "notes",        "comment",  "comments",   "description"};
// Too far from their column to be found by spelling.
constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kShortNames = {{
    {"attr", "attributes"},
    {"attrs", "attributes"},
    {"golden", "golden_api"},
    {"enable", "is_enabled"},
    {"enabled", "is_enabled"},
    {"tolerance", "precision_tolerances"},
    {"tolerances", "precision_tolerances"},
    {"output_indices", "output_tensor_indexes"},
}};

// As input_range is of input_data_ranges.
bool leaves_out_a_word(std::string_view name, std::string_view column) {
  const std::vector<std::string> words = split(column, '_');
  for (size_t gap = 0; words.size() > 2 && gap + 1 < words.size(); ++gap) {
    std::vector<std::string> rest = words;
    rest.erase(rest.begin() + gap);
    const std::string shorter = fmt::format("{}", fmt::join(rest, "_"));
    if (name == shorter || shorter == std::string(name) + 's') return true;
  }
  return false;
}

std::optional<Holds> content_of(std::string_view column) {
  if (column.size() == 11 && column.starts_with("attributes") && column[10] >= '1' &&
      column[10] <= '9') {
    column.remove_suffix(1);
  }
  for (const auto& [name, holds] : kColumns) {
    if (name == column) return holds;
  }
  return std::nullopt;
}

// "0,001" or "1,00E-08".
bool has_decimal_comma(std::string_view text) {
  const size_t comma = text.find(',');
  return comma != std::string_view::npos && comma > 0 && comma + 1 < text.size() &&
         text.find_first_not_of("0123456789") == comma &&
         text.find_first_not_of("0123456789eE+-", comma + 1) == std::string_view::npos;
}

// "1,000" may be one or a thousand.
bool may_group_thousands(std::string_view text, char mark) {
  const size_t at = text.find_first_not_of("0123456789");
  return at >= 1 && at <= 3 && text[0] != '0' && text.size() == at + 4 && text[at] == mark &&
         text.find_first_not_of("0123456789", at + 1) == std::string_view::npos;
}

}  // namespace

std::string column_name(std::string_view cell) {
  std::string name;
  for (cell = trim(cell); !cell.empty();) {
    const size_t space = leading_space(cell);
    if (space == 0 && cell[0] != '-') {
      name += cell[0];
    } else if (!name.ends_with('_')) {
      name += '_';
    }
    cell.remove_prefix(std::max<size_t>(space, 1));
  }
  return lower_case(name);
}

bool is_known_column(std::string_view column) { return content_of(column).has_value(); }

bool is_label(std::string_view column) {
  return std::find(kLabels.begin(), kLabels.end(), column_name(column)) != kLabels.end();
}

std::string_view near_column(std::string_view name) {
  for (const auto& [short_name, column] : kShortNames) {
    if (name == short_name) return column;
  }
  for (const auto& [column, holds] : kColumns) {
    if (column == "remark" || column == "network_name") continue;
    if (is_near(name, column) || leaves_out_a_word(name, column)) return column;
  }
  return "";
}

Literal read_cell(const std::string& column, const std::string& text, bool decimal_comma) {
  const Holds holds = content_of(column).value_or(Holds::text);
  const auto refuse = [&](const std::string& cause) {
    return RowError(kAmbiguous, column, fmt::format("{}: {}", cause, shorten(text, 120)));
  };
  if (holds == Holds::text) return text;
  if (holds == Holds::truth) {
    const std::string word = lower_case(text);
    for (const char* yes : {"true", "1", "1.0", "yes", "y"}) {
      if (word == yes) return true;
    }
    for (const char* no : {"false", "0", "0.0", "no", "n"}) {
      if (word == no) return false;
    }
    throw refuse("expected True or False");
  }
  if (may_group_thousands(text, ',') || (holds == Holds::whole && may_group_thousands(text, '.'))) {
    throw refuse(
        "the mark may separate thousands or decimals; write the number without it, with "
        "a decimal point, or several numbers in brackets");
  }
  std::string source = text;
  if ((column == "absolute_precision" || holds == Holds::whole) && has_decimal_comma(text)) {
    if (!decimal_comma) throw refuse("write a decimal point, or brackets around several values");
    source[source.find(',')] = '.';
  }
  try {
    Literal value = parse_literal(source, holds == Holds::signed_value);
    if (holds != Holds::whole) return value;
    const double number = value.as_double();
    if (!value.is_number() || !(std::fabs(number) < 1e15) || number != std::floor(number)) {
      throw refuse("expected a whole number");
    }
    return static_cast<int64_t>(number);
  } catch (const ParseError& error) {
    throw refuse(fmt::format("{} at character {}", error.what(),
                             count_characters(source.substr(0, error.offset)) + 1));
  }
}

}  // namespace opdiff
