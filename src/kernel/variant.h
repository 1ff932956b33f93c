// One way to call a kernel. With the example and the seed, it says all that is tried.
#pragma once

#include "kernel/dimensions.h"

namespace opdiff {

enum class Probe : uint8_t {
  example,  // its own values and strides
  shapes,   // fresh values
  padded,   // rows with gaps between them
  layout,
  scalar,  // another value for a float argument
  values,
  frozen,
  stable,
  gradient,
};
inline constexpr std::array<std::string_view, 9> kProbeNames = {
    "example", "shapes", "padded", "layout", "scalar", "values", "frozen", "stable", "gradient"};
constexpr const auto& names_of(Probe) { return kProbeNames; }

// The name under which a caller chooses it.
std::string_view chosen_as(Probe probe);

struct KernelVariant {
  Probe probe;
  Extents extents;
  // For `values`, a family of fills and one of them. For `layout`, its name and which tensor has
  // it: an input, or after these the output gradients, and then all. For `scalar`, the argument.
  std::string family;
  size_t index = 0;

  auto operator<=>(const KernelVariant&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct VariantId {
  uint64_t seed;
  std::string dtype;  // "own" for the example's
  KernelVariant variant;
};

// Such as "0:own:3x37:values:scaled:2".
std::string variant_text(const VariantId& id);
// Throws UserError.
VariantId parse_variant(const std::string& text);

}  // namespace opdiff
