#pragma once

#include <cstdio>

#include "store/store.h"

namespace opdiff {

// One JSON object per row and line; docs/store.md lists the fields.
void export_jsonl(const Store& store, std::FILE* out);

}  // namespace opdiff
