#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "case/text_source.h"

namespace opdiff {

struct SourceLine {
  std::string_view file;
  int64_t number;         // from 1
  std::string_view text;  // untrimmed; of an overlong line, just enough to be refused
  // For a table's row that cannot be read: where and why. Its text then does not parse.
  std::string_view complaint = {};
};
using LineVisitor = std::function<void(const SourceLine&)>;

// Visits each line that is neither blank nor a # comment. LF, CRLF and CR all end a line.
void read_lines(const TextSource& source, std::string_view name, const LineVisitor& visit);

// Expands globs. Throws UserError for a missing file, a folder or a glob that matches nothing.
std::vector<std::string> expand_paths(const std::vector<std::string>& patterns);

// Where cases come from: files, globs and "-", then lines from the command line. A file may be a
// case table, whose rows are visited as lines.
struct CaseSources {
  std::vector<std::string> files;
  std::vector<std::string> lines;
};
void read_lines(const CaseSources& sources, const LineVisitor& visit);

}  // namespace opdiff
