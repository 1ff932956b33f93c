#include "base/activity.h"

#include <numeric>
#include <utility>

#include "base/clock.h"

namespace opdiff {
namespace {

Spent spent;
Activity current = Activity::waiting;
double since = 0;

Activity switch_to(Activity next) {
  const double moment = now();
  if (since > 0) spent[current] += moment - since;
  since = moment;
  return std::exchange(current, next);
}

}  // namespace

double Spent::total() const { return std::accumulate(seconds.begin(), seconds.end(), 0.0); }

Spent& Spent::operator+=(const Spent& other) {
  for (size_t i = 0; i < kActivities; ++i) seconds[i] += other.seconds[i];
  in_frameworks += other.in_frameworks;
  return *this;
}

Doing::Doing(Activity activity) : outer_(switch_to(activity)) {}

Doing::~Doing() { switch_to(outer_); }

void count_as(Activity activity, double seconds) {
  spent[current] -= seconds;
  spent[activity] += seconds;
}

void count_in_frameworks(double seconds) { spent.in_frameworks += seconds; }

Spent take_spent() {
  switch_to(current);
  return std::exchange(spent, {});
}

}  // namespace opdiff
