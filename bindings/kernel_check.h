// `check_kernel`, for python/opdiff/_check.
#pragma once

#include <nanobind/nanobind.h>

namespace opdiff {

void define_kernel_check(nanobind::module_& module);

}  // namespace opdiff
