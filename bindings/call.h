// A case as Python sees it: the class `Call`.
#pragma once

#include <nanobind/nanobind.h>

#include "case/case.h"

namespace opdiff {

// One letter per argument for its type, as python/opdiff/_native.pyi lists them.
std::string argument_kinds(const Case& call);

void define_call(nanobind::module_& module);

}  // namespace opdiff
