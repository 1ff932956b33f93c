#include "ulp/chunk_screen.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tensor/access.h"

namespace opdiff::screening {
namespace {

// `count` results from `first` on.
class Chunk {
 public:
  Chunk(const ResultBlock& block, ChunkScratch& scratch, int64_t first, int count)
      : block_(block),
        ledger_(block.ledger),
        scratch_(scratch),
        rule_{block.results.dtype, block.operand >= 0},
        first_(first),
        count_(count) {}

  // With `first_bits`, the inputs are a part of a run.
  void add_points(std::optional<uint32_t> first_bits) {
    read();
    if (block_.encloser == nullptr) {
      for (int i = 0; i < count_; ++i) ledger_.refer(unscreened(i));
      return;
    }
    Enclosures& values = scratch_.values;
    if (first_bits) {
      const uint32_t skipped = *first_bits % kChunk;
      block_.encloser->enclose_run(*first_bits - skipped, values);
      for (double* numbers : {values.lead, values.rest, values.radius}) {
        std::shift_left(numbers, numbers + kChunk, skipped);
      }
    } else {
      block_.encloser->enclose_points(scratch_.operands, values);
    }
    std::ranges::copy(scratch_.results, scratch_.narrow_results.begin());
    bound(scratch_.narrow_results.data());
    count_singly();
  }

  // A whole chunk of consecutive float32 inputs.
  void add_run() {
    const float* inputs = reinterpret_cast<const float*>(block_.operands[0].data) + first_;
    const float* results = reinterpret_cast<const float*>(block_.results.data) + first_;
    block_.encloser->enclose_run(std::bit_cast<uint32_t>(inputs[0]), scratch_.values);
    const ChunkSummary summary = bound(results);
    const std::optional<UlpKind> kind = kind_of_all(summary, inputs);
    if (!kind) {
      read();
      return count_singly();
    }
    UlpLedger::Account& account = ledger_.account(*kind, {inputs[0]});
    RecordMarks marks = ledger_.marks(account);
    const auto open_at = [&](int i) { return screened({inputs[i]}, results[i], i); };
    if (!has_error(*kind)) {
      account.bin.count += kChunk;
      if (marks.passed_by(0, 0)) ledger_.nominate(open_at(0), account, 0, 0);
      return;
    }
    account.bin.count += kChunk - summary.doubtful;
    account.bin.rounded += summary.rounded;
    account.bin.sum += summary.sum;
    if (!marks.passed_by(summary.most_low, summary.most_high)) return;

    ErrorBounds& errors = scratch_.errors;
    const auto offer = [&](int i) {
      const double low = std::exchange(errors.low[i], -1), high = std::exchange(errors.high[i], -1);
      if (!marks.passed_by(low, high)) return;
      std::isinf(high) ? ledger_.refer(open_at(i))
                       : ledger_.nominate(open_at(i), account, low, high);
      marks = ledger_.marks(account);
    };
    // Where errors grow steadily, each would be a record in its turn.
    if (errors.low[kChunk - 1] > errors.low[0]) {
      for (int i = 1; i <= static_cast<int>(UlpTally::kWorst); ++i) offer(kChunk - i);
    }
    for (int i = 0; (i = next_above(errors, i, marks.low, marks.high)) < kChunk; ++i) offer(i);
  }

 private:
  void read() {
    const auto read_into = [&](const Tensor& tensor, std::vector<double>& numbers) {
      numbers.resize(count_ * parts_of(tensor.dtype));
      decode(info(tensor.dtype).part, tensor.data + first_ * size_of(tensor.dtype),
             std::ssize(numbers), numbers.data());
    };
    scratch_.operands.resize(block_.operands.size());
    for (size_t k = 0; k < block_.operands.size(); ++k) {
      read_into(block_.operands[k], scratch_.operands[k]);
    }
    read_into(block_.results, scratch_.results);
  }

  OperandParts operands_at(int i) const {
    OperandParts at = {};
    double* next = at.data();
    for (size_t k = 0; k < block_.operands.size(); ++k) {
      const int parts = parts_of(block_.operands[k].dtype);
      for (int part = 0; part < parts; ++part) *next++ = scratch_.operands[k][i * parts + part];
    }
    return at;
  }

  double* error_at(int i) const {
    return block_.errors.empty() ? nullptr : &block_.errors[first_ + i];
  }

  OpenResult unscreened(int i) const {
    OpenResult open{{operands_at(i), block_.operand}, block_.results.dtype};
    const int parts = parts_of(open.dtype);
    std::copy_n(&scratch_.results[i * parts], parts, open.result.begin());
    open.error = error_at(i);
    return open;
  }

  OpenResult screened(const OperandParts& at, double result, int i) const {
    const Enclosures& values = scratch_.values;
    return {{at, block_.operand}, block_.results.dtype, {result},   values.lead[i],
            values.rest[i],       values.radius[i],     error_at(i)};
  }

  ChunkSummary bound(const float* results) {
    const DTypeInfo& format = info(block_.results.dtype);
    return bound_errors(scratch_.values, results, format.epsilon, format.smallest_normal,
                        scratch_.errors);
  }

  std::optional<UlpKind> kind_of_all(const ChunkSummary& summary, const float* inputs) const {
    // These share a chunk with subnormals and with NaNs.
    if (inputs[0] == 0 || std::isinf(inputs[0])) return {};
    const ChunkExtent &values = summary.values, &results = summary.results;
    if (values.nans % kChunk != 0 || results.nans % kChunk != 0) return {};
    const auto end = [](const ChunkExtent& of, double x) { return of.nans > 0 ? NAN : x; };
    const auto between = [&](double least, double most) {
      return rule_.common_kind(operand_is(inputs[0], DType::float32), least, most,
                               end(results, results.least), end(results, results.most));
    };
    const auto kind = between(end(values, values.least), end(values, values.most));
    if (kind || values.nans > 0) return kind;
    // Values of both signs.
    const auto by_size = between(summary.least_size, std::max(values.most, -values.least));
    return by_size == UlpKind::measured ? by_size : std::nullopt;
  }

  void count_singly() {
    const Enclosures& values = scratch_.values;
    for (int i = 0; i < count_; ++i) {
      const OperandParts at = operands_at(i);
      const double value = values.lead[i] + values.rest[i], result = scratch_.results[i];
      const std::optional<UlpKind> kind =
          rule_.common_kind(ledger_.operands_are(at), value - values.radius[i],
                            value + values.radius[i], result, result);
      const bool errs = kind && has_error(*kind);
      const double low = errs ? scratch_.errors.low[i] : 0;
      const double high = errs ? scratch_.errors.high[i] : 0;
      if (!kind || std::isinf(high)) {
        ledger_.refer(screened(at, result, i));
        continue;
      }
      UlpLedger::Account& account = ledger_.account(*kind, at);
      ++account.bin.count;
      account.bin.rounded += errs && high <= 0.5 ? 1 : 0;
      account.bin.sum += (low + high) / 2;
      if (double* error = error_at(i)) *error = kind == UlpKind::measured ? (low + high) / 2 : 0;
      if (ledger_.marks(account).passed_by(low, high)) {
        ledger_.nominate(screened(at, result, i), account, low, high);
      }
    }
  }

  const ResultBlock& block_;
  UlpLedger& ledger_;
  ChunkScratch& scratch_;
  KindRule rule_;
  int64_t first_;
  int count_;
};

}  // namespace

void screen_results(const ResultBlock& block, ChunkScratch& scratch) {
  const bool may_run = block.encloser != nullptr && block.operands.size() == 1 &&
                       block.operands[0].dtype == DType::float32 &&
                       block.results.dtype == DType::float32 && block.errors.empty();
  const auto* bits = reinterpret_cast<const uint32_t*>(block.operands[0].data);
  for (int64_t first = 0, size = block.results.size(); first < size;) {
    auto count = static_cast<int>(std::min<int64_t>(kChunk, size - first));
    const auto is_gap = [](uint32_t a, uint32_t b) { return b != a + 1; };
    const auto ascends = [&](const uint32_t* from) {
      if (count == kChunk) return counts_upwards(from);
      return count > 1 && std::adjacent_find(from, from + count, is_gap) == from + count;
    };
    const bool runs = may_run && ascends(bits + first);
    // So that the next chunk starts at a multiple.
    if (runs) count = std::min(count, kChunk - static_cast<int>(bits[first] % kChunk));
    Chunk chunk(block, scratch, first, count);
    runs&& count == kChunk ? chunk.add_run()
                           : chunk.add_points(runs ? std::optional(bits[first]) : std::nullopt);
    first += count;
  }
  if (!block.errors.empty()) block.ledger.settle();
}

}  // namespace opdiff::screening
