#include "generate/generator.h"

#include <fmt/format.h>

#include <unordered_set>

#include "base/error.h"
#include "base/hash.h"
#include "case/extents.h"
#include "case/parser.h"
#include "case/printer.h"
#include "generate/drawing.h"

namespace opdiff {
namespace {

constexpr int kMostAttempts = 200;
// What is new may be so because it is impossible. So the choices of a line's later failures count
// as made, and at last it stops leaning to new ones.
constexpr int kForgivenAttempts = 2;
constexpr int kLeaningAttempts = 8;
constexpr int kMostRepeats = 6;
constexpr uint64_t kFormSite = 3;
constexpr double kBig = 0x1p31;

double largest_tensor(const Case& call) {
  int64_t largest = 0;
  for (const TensorSpec& tensor : call.tensors)
    largest = std::max(largest, element_count(tensor.shape));
  return static_cast<double>(largest);
}

}  // namespace

struct LineGenerator::State {
  Case draw(Chooser& chooser, int64_t focus) const;
  Case draw(const CompleteForm& form, Chooser& chooser, int64_t focus) const;
  bool is_possible(const CompleteForm& form) const;
  Case draw_big(uint64_t attempt_key) const;
  std::optional<std::string> attempt_line(uint64_t index, ChoiceMemory* memory);

  Case start;
  bool is_method = false;
  bool big = false;
  uint64_t key = 0;
  DTypeSet dtypes = 0;
  std::vector<CompleteForm> forms;
  std::string complaint;

  std::vector<std::optional<std::string>> planned;
  std::optional<ChoiceMemory> choices;  // these two only while lines are being planned
  std::unordered_set<uint64_t> written;
};

Case LineGenerator::State::draw(Chooser& chooser, int64_t focus) const {
  return draw(forms[chooser.pick_evenly(kFormSite, forms.size())], chooser, focus);
}

Case LineGenerator::State::draw(const CompleteForm& form, Chooser& chooser, int64_t focus) const {
  Case call = start;
  Drawing(form, chooser, dtypes, focus).add_arguments(call);
  if (is_method && (call.arguments.empty() || !call.arguments[0].value.as<TensorRef>()))
    throw Misdraw();
  if (focus == 0 && input_elements(call) > kMostGeneratedElements) throw Misdraw();
  return call;
}

// Some forms are only for some aliases, as a bare number is for a Python operator.
bool LineGenerator::State::is_possible(const CompleteForm& form) const {
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    Chooser chooser(stirred(0, attempt), nullptr);
    try {
      draw(form, chooser, 0);
      return true;
    } catch (const Misdraw&) {
      continue;
    } catch (const StatementFault&) {
      return true;  // a line will complain of it
    }
  }
  return false;
}

// The same choices again and again, with a longer focus each time.
Case LineGenerator::State::draw_big(uint64_t attempt_key) const {
  int64_t focus = 1 << 10;
  for (double before = 0; focus < int64_t{1} << 33; focus += focus / 2 + 1) {
    Chooser chooser(attempt_key, nullptr);
    Case call = draw(chooser, focus);
    const double largest = largest_tensor(call);
    if (largest <= before || largest > 2.5 * kBig) break;
    if (largest > kBig && is_countable(call)) return call;
    before = largest;
  }
  throw Misdraw();
}

std::optional<std::string> LineGenerator::State::attempt_line(uint64_t index,
                                                              ChoiceMemory* memory) {
  std::optional<std::string> line;
  for (int attempt = 0, repeats = 0; attempt < kMostAttempts && !forms.empty(); ++attempt) {
    const uint64_t attempt_key = stirred(stirred(key, index), attempt);
    Chooser chooser(attempt_key, attempt < kLeaningAttempts ? memory : nullptr);
    try {
      line = print_case(big ? draw_big(attempt_key) : draw(chooser, 0));
    } catch (const Misdraw&) {
      if (memory != nullptr && attempt >= kForgivenAttempts) chooser.remember(*memory);
      continue;
    } catch (const StatementFault& fault) {
      complaint = fmt::format("in the statement of what is legal: {}", fault.what());
      continue;
    }
    if (memory == nullptr) break;
    chooser.remember(*memory);
    if (written.insert(hash_bytes(*line)).second || ++repeats == kMostRepeats) break;
  }
  if (!line && complaint.empty()) {
    complaint = big ? "no legal call with a tensor of over 2^31 elements was found"
                    : "no draw met its statement of what is legal";
  }
  return line;
}

LineGenerator::LineGenerator(const ApiDescription& description, uint64_t seed, bool big)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.start.api = description.callee;
  if (!description.label.empty()) state.start.arguments.push_back({"", {description.label}});
  state.is_method = description.is_method;
  state.big = big;
  state.key = hash_bytes(description.api, seed);
  for (const std::string& name : description.dtypes) state.dtypes |= dtype_class(name).value_or(0);
  try {
    parse_statement(description.statement);
  } catch (const ParseError& error) {
    throw UserError(describe(error, description.statement, description.record + ": legal", 1));
  }
  try {
    state.forms = complete_forms(description);
  } catch (const std::runtime_error& error) {
    throw UserError(
        fmt::format("{}: in the statement of what is legal: {}", description.api, error.what()));
  }
  if (state.forms.empty())
    state.complaint = "nothing says what its arguments are; give its record an example or legal=";
  std::erase_if(state.forms, [&](const CompleteForm& form) { return !state.is_possible(form); });
}

LineGenerator::LineGenerator(LineGenerator&&) noexcept = default;
LineGenerator& LineGenerator::operator=(LineGenerator&&) noexcept = default;
LineGenerator::~LineGenerator() = default;

std::optional<std::string> LineGenerator::line(uint64_t index) {
  State& state = *state_;
  if (index >= kPlannedLines) return state.attempt_line(index, nullptr);
  while (state.planned.size() <= index) {
    ChoiceMemory& memory = state.choices ? *state.choices : state.choices.emplace();
    state.planned.push_back(state.attempt_line(state.planned.size(), &memory));
  }
  if (state.planned.size() == kPlannedLines) {
    state.choices.reset();
    state.written = {};
  }
  return state.planned[index];
}

const std::string& LineGenerator::complaint() const { return state_->complaint; }

}  // namespace opdiff
