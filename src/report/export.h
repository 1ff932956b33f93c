// A run in other programs' formats; docs/reports.md describes them. `known_file`, if not empty,
// replaces the list of accepted findings that the run was given.
#pragma once

#include <cstdio>

#include "store/store.h"

namespace opdiff {

void export_jsonl(const Store& store, const std::string& known_file, std::FILE* out);
void export_csv(const Store& store, const std::string& known_file, std::FILE* out);
void export_junit(const Store& store, const std::string& known_file, std::FILE* out);
void export_markdown(const Store& store, const std::string& known_file, std::FILE* out);

// Throws UserError if it cannot write.
void put(std::FILE* out, std::string_view text);

}  // namespace opdiff
