#include "hunt/features.h"

#include <algorithm>
#include <cmath>

#include "base/hash.h"
#include "case/parser.h"
#include "case/printer.h"
#include "exec/footprint.h"
#include "report/traits.h"

namespace opdiff {
namespace {

// Larger whole numbers are known only by their magnitude.
constexpr int64_t kLargestExact = 4;
constexpr std::array<int64_t, 5> kMagnitudes = {2, 8, 64, 512, 4096};

// Notes the facts of one argument.
class FactsOf {
 public:
  FactsOf(const Case& call, uint64_t argument, Features& features)
      : call_(call), argument_(argument), features_(features) {}

  void value(const Value& given) {
    note("type", int64_t(given.data.index()));
    if (const auto* ref = given.as<TensorRef>()) tensor(call_.tensors[ref->index]);
    if (const auto* flag = given.as<bool>()) note("flag", int64_t{*flag});
    if (const auto* text = given.as<std::string>()) note(*text);
    if (const auto* name = given.as<TypeName>()) note(name->name);
    if (const auto* whole = given.as<int64_t>()) number(double(*whole));
    if (const auto* real = given.as<double>()) number(*real);
    if (const auto* sequence = given.as<Sequence>()) {
      note("length", std::min(std::ssize(sequence->items), kLargestExact + 1));
      for (const Value& item : sequence->items) value(item);
    }
  }

 private:
  void note(std::string_view fact, int64_t figure = 0) {
    features_.set(hash_bytes(fact, argument_ + uint64_t(figure)) % features_.size());
  }

  void magnitude(std::string_view fact, double size) {
    for (const int64_t least : kMagnitudes) {
      if (size >= double(least)) note(fact, least);
    }
  }

  void number(double x) {
    note("sign", int64_t{x > 0} - int64_t{x < 0});
    magnitude("magnitude", std::fabs(x));
    if (x != std::floor(x)) {
      note("fraction");
    } else if (std::fabs(x) <= kLargestExact) {
      note("exactly", int64_t(x));
    }
  }

  void tensor(const TensorSpec& spec) {
    const DTypeInfo& type = info(spec.dtype);
    note(type.name);
    note("category", int64_t(type.category));
    note("width", int64_t(size_of(spec.dtype)));
    note("rank", std::ssize(spec.shape));
    if (spec.shape.size() > 2) note("batched");
    if (spec.dtype != call_.tensors[0].dtype) note("another dtype");
    if (spec.shape != call_.tensors[0].shape) note("another shape");
    if (!spec.strides.empty()) note("strided");
    if (spec.stop_gradient) note("frozen");
    magnitude("elements", double(element_count(spec.shape)));
    for (const int64_t extent : spec.shape) {
      if (extent <= 1) note("extent", extent);
    }
    if (spec.shape.empty()) return;
    const int64_t row = spec.shape.back();
    note("row", std::min<int64_t>(row, 2));
    note("first extent", std::min<int64_t>(spec.shape[0], 2));
    magnitude("row length", double(row));
    note("whole vectors", int64_t{row % 8 == 0});
  }

  const Case& call_;
  uint64_t argument_;
  Features& features_;
};

}  // namespace

SharedLine read_hunt_line(std::string text) {
  const Case call = parse_case(text);
  HuntLine line{std::move(text), call.api, hash_bytes(print_case(call))};
  line.dtype = hash_bytes(main_dtype(call));
  line.elements = input_elements(call);
  line.bytes = predict_bytes(call);
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const auto& [keyword, value] = call.arguments[i];
    FactsOf(call, hash_bytes(keyword, keyword.empty() ? i : 0), line.features).value(value);
  }
  return std::make_shared<HuntLine>(std::move(line));
}

}  // namespace opdiff
