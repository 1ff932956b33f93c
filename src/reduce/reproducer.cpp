#include "reduce/reproducer.h"

namespace opdiff {

std::vector<Reproducer> make_reproducers(std::span<const Row> rows, const Settings&, double) {
  return {rows.size(), Reproducer{"", "scripts cannot be written yet"}};
}

}  // namespace opdiff
