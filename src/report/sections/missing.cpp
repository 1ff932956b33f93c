// The kernels that a build lacks, by the cases that they block.
#include <algorithm>

#include "base/text.h"
#include "report/page_section.h"
#include "report/traits.h"

namespace opdiff {
namespace {

constexpr size_t kLongestSample = 300;
constexpr size_t kLongestName = 100;

struct Span {
  std::string_view after;
  std::string_view until;
};
// Where a framework's message names the kernel and the dtype. The first that fits is taken.
struct Wording {
  Span kernel;
  Span dtype;
};
constexpr std::array<Wording, 5> kWordings = {{
    {{"of kernel `", "`"}, {", ", ") of kernel"}},
    {{"The kernel `", "`"}},
    {{"\"", "\" not implemented for"}, {"not implemented for '", "'"}},
    {{"Could not run '", "'"}},
    {{" has no ", "\n"}},
}};

constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kTorchDTypes = {
    {{"half", "float16"},
     {"float", "float32"},
     {"double", "float64"},
     {"byte", "uint8"},
     {"char", "int8"},
     {"short", "int16"},
     {"int", "int32"},
     {"long", "int64"},
     {"complexhalf", "complex32"},
     {"complexfloat", "complex64"},
     {"complexdouble", "complex128"}}};

// The shortest text between the two marks, or empty.
std::string_view find_span(std::string_view text, Span span) {
  const size_t first = text.find(span.after);
  if (span.after.empty() || first == std::string_view::npos) return "";
  const size_t end = text.find(span.until, first + span.after.size());
  if (end == std::string_view::npos) return "";
  const size_t start = text.rfind(span.after, end - span.after.size()) + span.after.size();
  return text.substr(start, std::min(end - start, kLongestName));
}

std::string dtype_name(std::string_view spelling) {
  std::string name = lower_case(spelling);
  for (const auto& [theirs, ours] : kTorchDTypes) {
    if (name == theirs) return std::string(ours);
  }
  return name;
}

std::pair<std::string, std::string> what_is_missing(const Row& row, std::string_view dtype) {
  const std::string line = std::string(headline(row.outcome)) + "\n";
  for (const Wording& wording : kWordings) {
    const std::string_view kernel = find_span(line, wording.kernel);
    if (!kernel.empty()) return {std::string(kernel), dtype_name(find_span(line, wording.dtype))};
  }
  return {operator_of(row), std::string(dtype)};
}

struct MissingKernel {
  std::string kernel;
  std::string dtype;  // empty if it is missing for all
  int64_t cases = 0;  // that it blocks
  std::map<std::string, int64_t> by_check;
  std::set<std::string> operators;
  std::string example;
  std::string message;
};

Json missing_json(const MissingKernel& missing) {
  Json item;
  item["kernel"] = clipped(missing.kernel);
  item["dtype"] = clipped(missing.dtype);
  item["cases"] = missing.cases;
  item["operators"] = first_names(missing.operators);
  item["case"] = clipped(missing.example);
  item["message"] = clipped(missing.message);
  return item;
}

class MissingSection : public PageSection {
  void add(const Row& row, bool) override {
    if (row.outcome.verdict != Verdict::unsupported || row.outcome.stage == Stage::parse) return;
    const std::optional<Case> call = try_parse(row.text);
    const auto key = what_is_missing(row, call ? main_dtype(*call) : "");
    MissingKernel& missing = kernels_[key];
    if (missing.cases == 0 || row.text.size() < missing.example.size()) {
      std::tie(missing.kernel, missing.dtype) = key;
      missing.example = shorten(row.text, kLongestSample);
      missing.message = shorten(headline(row.outcome), kLongestSample);
    }
    // A case has a row for each check, and counts once.
    missing.cases = std::max(missing.cases, ++missing.by_check[row.check]);
    missing.operators.insert(operator_of(row));
  }

  Json data(const PageFacts& facts) override {
    std::vector<MissingKernel> all;
    all.reserve(kernels_.size());
    for (const auto& [key, missing] : kernels_) all.push_back(missing);
    std::ranges::stable_sort(all, std::greater(), &MissingKernel::cases);
    return page_table(all, facts.bytes, missing_json);
  }

  std::map<std::pair<std::string, std::string>, MissingKernel> kernels_;
};

}  // namespace

std::unique_ptr<PageSection> missing_section() { return std::make_unique<MissingSection>(); }

}  // namespace opdiff
