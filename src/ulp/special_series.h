// Bounds for the steps of Primitive::special. Arb's own are useless over a wide ball. But all these
// functions' derivatives are monotone, so the two ends of a stretch bound what lies between.
#pragma once

#include "ulp/intervals.h"
#include "ulp/power_series.h"

namespace opdiff::screening {

// Not finite outside the function's domain.
void special_series(const FormulaStep& step, arb_poly_struct* y, const arb_poly_struct* x,
                    slong length, slong bits);
// Takes tens of microseconds.
Interval special_interval(const FormulaStep& step, Interval x);

}  // namespace opdiff::screening
