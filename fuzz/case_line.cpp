// Any bytes either parse or raise a ParseError, and what parses prints to a line that parses the
// same.
#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"
#include "require.h"

namespace opdiff {
namespace {

void try_line(std::string_view line) {
  Case call;
  try {
    call = parse_case(line);
  } catch (const ParseError& error) {
    require(error.offset <= line.size(), "the fault lies within the line");
    const std::string text = describe(error, line, "fuzz", 1);
    require(text == printable(text), "a complaint is safe to show");
    return;
  }
  for (const TensorSpec& tensor : call.tensors) {
    require(storage_size(tensor) >= 0, "sizes do not overflow");
  }
  const std::string printed = print_case(call);
  require(printed.find_first_of("\r\n") == std::string::npos, "a case prints as one line");
  if (printed.size() > kLongestLine) return;
  const Case again = parse_case(printed);
  require(again.tensors == call.tensors, "tensors survive printing");
  require(print_case(again) == printed, "a case has one printed form");
}

}  // namespace
}  // namespace opdiff

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  opdiff::try_line({reinterpret_cast<const char*>(data), size});
  return 0;
}
