#include "sweep/sweeper.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "sweep/search.h"
#include "tensor/access.h"
#include "ulp/meter.h"

namespace opdiff {
namespace {

// A call costs as much as 30,000 elements. So many inputs all meet the tail, and of more, a sample.
constexpr int64_t kMostInTail = 1 << 16;
constexpr int64_t kTailCallsSampled = 4096;
constexpr int64_t kSearchedPerTailCall = 192;
// Of an exhaustive sweep: long enough to hide a call's cost behind the quickest kernels.
constexpr int64_t kRunBlock = 4 * kSweepBlock;
// Where inputs are few, a tally is taken this often: see SweepTally::suspects.
constexpr int64_t kInputsPerTally = 1024;

std::string_view bytes_at(const Tensor& flat, int64_t index) {
  const size_t size = size_of(flat.dtype);
  return {reinterpret_cast<const char*>(flat.data) + index * size, size};
}

Tensor tensor_of(DType dtype, const std::string& bytes) {
  Tensor tensor = allocate(dtype, {std::ssize(bytes) / size_of(dtype)});
  std::memcpy(tensor.data, bytes.data(), bytes.size());
  return tensor;
}

uint32_t sort_of(double x) {
  return std::isnan(x) ? 0 : x == 0 ? 1 : (std::isinf(x) ? 2 : 4) + (x < 0 ? 1 : 0);
}

std::vector<double> numbers_in(const Case& call) {
  std::vector<double> numbers;
  for (const Argument& argument : call.arguments) {
    if (const auto* real = argument.value.as<double>()) numbers.push_back(*real);
    if (const auto* whole = argument.value.as<int64_t>()) numbers.push_back(double(*whole));
  }
  return numbers;
}

class Sweeper {
 public:
  Sweeper(const Context& context, SweptCall& call)
      : context_(context), call_(call), meter_(call.exact(), call.dtypes()) {
    found_.screened = meter_.is_screened();
  }

  Measurement try_all(const InputSpace& space, int64_t part) {
    const bool is_small = space.count() <= kMostInTail;
    const int64_t end = std::min(space.count(), (part + 1) * InputSpace::kPartInputs);
    const int64_t spacing = is_small ? kTailLength : space.count() / kTailCallsSampled;
    for (int64_t first = part * InputSpace::kPartInputs; first < end; first += kRunBlock) {
      const std::vector<Tensor> operands = space.operands(first, std::min(kRunBlock, end - first));
      const SweptResults results = run_body(operands);
      const int64_t step = is_small ? kInputsPerTally : kRunBlock;
      for (int64_t at = 0; at < operands[0].size(); at += step) {
        add_slice(operands, results, at, step, {});
        if (is_small) take(Placing::body);
      }
      run_tails(operands, results, first, spacing);
    }
    return finish();
  }

  Measurement search(const InputSpace& space) {
    const auto ask = [&](std::span<const SweepPoint> points) {
      const int64_t first = found_.inputs;
      const std::vector<Tensor> operands = space.operands(points);
      const SweptResults results = run_body(operands);
      std::vector<SearchClue> clues(points.size());
      for (int64_t at = 0; at < std::ssize(points); at += kInputsPerTally) {
        add_slice(operands, results, at, kInputsPerTally, clues);
        take(Placing::body);
      }
      run_tails(operands, results, first, kSearchedPerTailCall);
      return clues;
    };
    search_inputs(space, numbers_in(context_.call), derive_key(context_.key, "search"), ask);
    return finish();
  }

  UlpTally try_one(Placing placing, Stage stage, const std::vector<double>& input) {
    const std::vector<Tensor> operands = cycled(
        call_.operands_at({&input, 1}), placing == Placing::body ? kSweepBlock : kTailLength);
    const SweptResults results = call_.run(operands);
    for (size_t which = 0; which < results.size(); ++which) {
      if (!results[which]) continue;
      std::set<std::string_view> seen;
      std::vector<int64_t> distinct;
      for (int64_t i = 0; i < operands[0].size(); ++i) {
        if (seen.insert(bytes_at(*results[which], i)).second) distinct.push_back(i);
      }
      add(gathered(operands, distinct), which, gathered(*results[which], distinct), {});
    }
    take(placing);
    return found_.of(placing, stage).tally;
  }

 private:
  // The tail's results of one sort that differ from the body's, and their operands.
  struct Differing {
    std::vector<std::string> operands;
    std::string results;
    DType dtype = DType::float32;
  };

  SweptResults run_body(std::span<const Tensor> operands) {
    const int64_t count = operands[0].size();
    found_.inputs += count;
    return call_.run(cycled(operands, (count + kBodyMultiple - 1) / kBodyMultiple * kBodyMultiple));
  }

  // `which` is as in SweptResults.
  void add(std::span<const Tensor> operands, size_t which, const Tensor& results,
           std::span<double> errors) {
    const Doing measuring(Activity::reference);
    context_.host.enter(which == 0 ? Stage::forward : Stage::backward, Side::reference);
    if (which == 0) return meter_.add_values(operands, results, errors);
    meter_.add_gradients(operands, int(which) - 1, results, errors);
  }

  void add_slice(std::span<const Tensor> operands, const SweptResults& results, int64_t first,
                 int64_t most, std::span<SearchClue> clues) {
    const int64_t count = std::min(most, operands[0].size() - first);
    const std::vector<Tensor> slices = sliced(operands, first, count);
    std::vector<double> errors(clues.empty() ? 0 : count);
    for (size_t which = 0; which < results.size(); ++which) {
      if (!results[which]) continue;
      const Tensor slice = sliced(*results[which], first, count);
      add(slices, which, slice, errors);
      if (clues.empty()) continue;
      const std::vector<double> numbers = to_numbers(slice);
      for (size_t i = 0; i < numbers.size(); ++i) {
        const size_t element = i / parts_of(slice.dtype);
        SearchClue& clue = clues[first + element];
        float& error = clue.error[which == 0 ? 0 : 1];
        error = std::max(error, float(std::min(errors[element], info(DType::float32).highest)));
        clue.region = 7 * clue.region + sort_of(numbers[i]);
      }
    }
  }

  // One call in each stretch of `spacing` inputs. `first` is the number of the operands' first.
  void run_tails(std::span<const Tensor> operands, const SweptResults& body, int64_t first,
                 int64_t spacing) {
    const int64_t count = operands[0].size();
    differing_.resize(body.size(), {std::vector<std::string>(operands.size())});
    for (int64_t stretch = first / spacing; stretch * spacing < first + count; ++stretch) {
      const int64_t room = spacing - kTailLength + 1;
      const int64_t start = stretch * spacing + random_word(context_.key, stretch) % room - first;
      if (start < 0 || start >= count) continue;
      const int64_t fresh = std::min(kTailLength, count - start);
      const SweptResults tail = call_.run(cycled(sliced(operands, start, fresh), kTailLength));
      found_.tail_inputs += fresh;
      for (size_t which = 0; which < body.size(); ++which) {
        for (int64_t i = 0; body[which] && i < fresh; ++i) {
          const std::string_view result = bytes_at(*tail[which], i);
          if (result == bytes_at(*body[which], start + i)) continue;
          Differing& differing = differing_[which];
          differing.dtype = tail[which]->dtype;
          differing.results += result;
          for (size_t k = 0; k < operands.size(); ++k) {
            differing.operands[k] += bytes_at(operands[k], start + i);
          }
        }
      }
    }
  }

  void take(Placing placing) {
    const Doing measuring(Activity::reference);
    context_.host.enter(Stage::forward, Side::reference);
    found_.of(placing, Stage::forward).add(meter_.take_forward());
    found_.of(placing, Stage::backward).add(meter_.take_backward());
  }

  Measurement finish() {
    take(Placing::body);
    const std::vector<DType> dtypes = call_.dtypes();
    for (size_t which = 0; which < differing_.size(); ++which) {
      const Differing& differing = differing_[which];
      if (differing.results.empty()) continue;
      std::vector<Tensor> operands;
      for (size_t k = 0; k < dtypes.size(); ++k) {
        operands.push_back(tensor_of(dtypes[k], differing.operands[k]));
      }
      SweptResults results(which + 1);
      results[which] = tensor_of(differing.dtype, differing.results);
      for (int64_t at = 0; at < operands[0].size(); at += kInputsPerTally) {
        add_slice(operands, results, at, kInputsPerTally, {});
        take(Placing::tail);
      }
    }
    return std::move(found_);
  }

  const Context& context_;
  SweptCall& call_;
  UlpMeter meter_;
  Measurement found_;
  std::vector<Differing> differing_;
};

}  // namespace

Measurement measure_part(const Context& context, SweptCall& call, const InputSpace& space,
                         int64_t part) {
  Sweeper sweeper(context, call);
  return space.is_exhaustive() ? sweeper.try_all(space, part) : sweeper.search(space);
}

UlpTally measure_input(const Context& context, SweptCall& call, Placing placing, Stage stage,
                       const std::vector<double>& input) {
  return Sweeper(context, call).try_one(placing, stage, input);
}

}  // namespace opdiff
