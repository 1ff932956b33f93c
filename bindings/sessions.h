#pragma once

#include <nanobind/nanobind.h>

namespace opdiff {

// `SessionStore`, for the pytest plugin.
void define_sessions(nanobind::module_& module);

}  // namespace opdiff
