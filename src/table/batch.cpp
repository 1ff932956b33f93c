#include "table/batch.h"

#include <fmt/format.h>

namespace opdiff {
namespace {

class BatchReader : CellReader {
 public:
  explicit BatchReader(TableRow& row) : CellReader(row.cells), row_(row) {}

  void read() {
    const Literal& axes = cell("batch_axis");
    const Literal& seeds = cell("batch_seed");
    const Literal& slices = cell("batch_slice_info");
    if (axes.is_none() || seeds.is_none() || slices.is_none()) return;
    if (!axes.is_sequence()) expected("batch_axis to list axes for each slot", axes);
    row_.batch_id = Literal(Literal::tuple);
    for (size_t slot = 0; slot < axes.items.size(); ++slot) {
      const Literal& own = axes.items[slot];
      Literal& slot_ids =
          row_.batch_id.items.emplace_back(own.is_none() ? Literal::none : Literal::tuple);
      if (!own.is_none() && !own.is_sequence())
        expected("batch_axis to list axes for each slot", axes);
      for (size_t i = 0; i < own.items.size(); ++i) {
        Literal& ids = slot_ids.items.emplace_back(Literal::tuple);
        const Literal& samples = item(item(slices, slot), i);
        for (size_t sample = 0; sample < samples.items.size(); ++sample) {
          const BatchSlice& made = row_.batch.emplace_back(batch_slice(
              slot, own.items[i], samples.items[sample], item(item(item(seeds, slot), i), sample)));
          ids.items.emplace_back(
              fmt::format("{}_{}_{}_{}", made.seed, made.axis, made.length, made.step));
        }
      }
    }
  }

 private:
  const Literal& item(const Literal& sequence, size_t index) const {
    if (!sequence.is_sequence() || index >= sequence.items.size()) {
      fail(
          "batch_axis[slot][i], batch_slice_info[slot][i][sample] and batch_seed[slot][i][sample] "
          "do not match");
    }
    return sequence.items[index];
  }

  BatchSlice batch_slice(size_t slot, const Literal& axis, const Literal& slice,
                         const Literal& seed) const {
    if (slot >= row_.slots.size() || row_.slots[slot].kind != RowSlot::single)
      fail(fmt::format("slot {} is not a tensor", slot));
    const Shape& shape = row_.tensors[row_.slots[slot].tensors[0]].view.shape;
    const int64_t along = integer(axis) + (integer(axis) < 0 ? std::ssize(shape) : 0);
    if (along < 0 || along >= std::ssize(shape)) expected("an axis of " + shape_text(shape), axis);
    const Shape bounds = extents(slice);
    if (bounds.size() != 3 || bounds[2] == 0 || bounds[0] >= bounds[1] ||
        bounds[1] > shape[along]) {
      expected(fmt::format("(start, stop, step) within {}", shape[along]), slice);
    }
    return {slot,      along,        bounds[0], (bounds[1] - bounds[0] + bounds[2] - 1) / bounds[2],
            bounds[2], integer(seed)};
  }

  TableRow& row_;
};

}  // namespace

void read_batch(TableRow& row) { BatchReader(row).read(); }

Tensor slice_of(Tensor tensor, const BatchSlice& slice) {
  tensor.data += slice.start * tensor.strides[slice.axis] * size_of(tensor.dtype);
  tensor.shape[slice.axis] = slice.length;
  if (slice.length > 1) tensor.strides[slice.axis] *= slice.step;
  return tensor;
}

}  // namespace opdiff
