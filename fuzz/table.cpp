// Any bytes are a table or raise a UserError. A good row's line means the same to a worker, and
// its inputs can be made; a bad row's line does not parse.
#include "table/table.h"

#include "base/error.h"
#include "base/text.h"
#include "case/parser.h"
#include "case/printer.h"
#include "require.h"
#include "table/values.h"
#include "tensor/access.h"

namespace opdiff {
namespace {

constexpr int64_t kSmall = 4096;

void try_row(const TableEntry& entry) {
  require(entry.line.find_first_of("\r\n") == std::string::npos, "a row prints as one line");
  require(entry.complaint == printable(entry.complaint), "a complaint is safe to show");
  try {
    const Literal cells = parse_literal(parse_case(entry.line).row);
    require(entry.reason.empty(), "a bad row does not parse");
    const std::string printed = print_case(row_as_case(cells));
    require(with_labels(printed, row_labels(entry.line, printed)) == entry.line,
            "the cells give the line again");
    for (const RowTensor& tensor : interpret_row(cells).tensors) {
      if (element_count(tensor.storage) > kSmall || element_count(tensor.view.shape) > kSmall)
        continue;
      const DType dtype = tensor.view.dtype;
      convert(view_of(draw_values(dtype, tensor.storage, tensor.range, entry.number % 2 == 0, 1),
                      tensor.view),
              dtype);
    }
  } catch (const ParseError&) {
    require(!entry.reason.empty(), "a good row parses");
  } catch (const RowError& error) {
    require(error.reason == kUnsupported, "a worker finds no new fault");
  }
}

}  // namespace
}  // namespace opdiff

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace opdiff;
  try {
    read_table(from_memory({reinterpret_cast<const char*>(data), size}), "fuzz", "", try_row);
  } catch (const UserError& error) {
    require(*error.what() != '\0', "a refusal has a cause");
  }
  return 0;
}
