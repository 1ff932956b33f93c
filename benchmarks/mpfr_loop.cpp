// The plain way to sweep: MPFR on every float32 input. For each function that the command line
// names, prints the seconds that all 2^32 would take, from a regular sample.
#include <mpfr.h>

#include <bit>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <map>
#include <string>

namespace {

// A prime, so that the sample has significands of every sort.
constexpr uint64_t kStride = 21'481;
constexpr int kBits = 53;

int sigmoid(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t rounding) {
  mpfr_neg(y, x, rounding);
  mpfr_exp(y, y, rounding);
  mpfr_add_ui(y, y, 1, rounding);
  return mpfr_ui_div(y, 1, y, rounding);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int count, char** names) {
  const std::map<std::string, int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t)> functions = {
      {"exp", mpfr_exp},
      {"log", mpfr_log},
      {"tanh", mpfr_tanh},
      {"erf", mpfr_erf},
      {"sigmoid", sigmoid}};
  mpfr_t x, y;
  mpfr_init2(x, kBits);
  mpfr_init2(y, kBits);
  for (int i = 1; i < count; ++i) {
    const auto function = functions.at(names[i]);
    const std::clock_t began = std::clock();
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += kStride) {
      mpfr_set_flt(x, std::bit_cast<float>(static_cast<uint32_t>(bits)), MPFR_RNDN);
      function(y, x, MPFR_RNDN);
    }
    std::printf("%f\n", static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC * kStride);
  }
}
