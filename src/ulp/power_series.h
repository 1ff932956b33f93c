#pragma once

#include <arb_poly.h>

namespace opdiff::screening {

class PowerSeries {
 public:
  PowerSeries() { arb_poly_init(series_); }
  ~PowerSeries() { arb_poly_clear(series_); }
  PowerSeries(const PowerSeries&) = delete;
  PowerSeries& operator=(const PowerSeries&) = delete;

  operator arb_poly_struct*() { return series_; }

 private:
  arb_poly_t series_;
};

}  // namespace opdiff::screening
