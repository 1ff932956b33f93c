#include "kernel/variant.h"

#include <fmt/format.h>

#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace opdiff {

std::string_view chosen_as(Probe probe) {
  return name_of(probe == Probe::padded   ? Probe::layout
                 : probe == Probe::scalar ? Probe::values
                                          : probe);
}

std::string variant_text(const VariantId& id) {
  const auto& [probe, extents, family, index] = id.variant;
  const std::string head =
      fmt::format("{}:{}:{}:{}", id.seed, id.dtype, fmt::join(extents, "x"), name_of(probe));
  return family.empty() && index == 0 ? head : fmt::format("{}:{}:{}", head, family, index);
}

VariantId parse_variant(const std::string& text) {
  const auto require = [&](bool holds) {
    if (!holds)
      throw UserError(
          fmt::format("only={}: no Mismatch names such a variant", printable(shorten(text, 80))));
  };
  const auto number = [&](const std::string& digits) {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    require(error == std::errc() && end == digits.data() + digits.size());
    return value;
  };
  const std::vector<std::string> parts = split(text, ':');
  require(parts.size() == 4 || parts.size() == 6);
  const std::optional<Probe> probe = from_name<Probe>(parts[3]);
  require(probe.has_value());
  VariantId id{number(parts[0]), parts[1], {probe.value_or(Probe::example)}};
  for (const std::string& extent : split(parts[2], 'x')) {
    if (parts[2].empty()) break;
    id.variant.extents.push_back(int64_t(number(extent)));
    require(id.variant.extents.back() >= 0);
  }
  if (parts.size() == 6) {
    id.variant.family = parts[4];
    id.variant.index = number(parts[5]);
  }
  return id;
}

}  // namespace opdiff
