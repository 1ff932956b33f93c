// RowBinder over python/opdiff/_ttk/rows.py.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "e2e/row_binder.h"

namespace opdiff {

std::unique_ptr<RowBinder> python_rows(const nanobind::object& catalogue);

}  // namespace opdiff
