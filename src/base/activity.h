// Where a worker's time goes. Only its main thread keeps this account.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace opdiff {

enum class Activity : uint8_t { binding, inputs, subject, reference, comparison, waiting };
inline constexpr size_t kActivities = 6;

struct Spent {
  std::array<double, kActivities> seconds = {};
  // The part of `subject` and `reference` that was inside the frameworks' own functions.
  double in_frameworks = 0;

  double& operator[](Activity activity) { return seconds[static_cast<size_t>(activity)]; }
  double operator[](Activity activity) const { return seconds[static_cast<size_t>(activity)]; }
  double total() const;
  Spent& operator+=(const Spent& other);
};

// While this lives, time counts towards its activity. These nest.
class Doing {
 public:
  explicit Doing(Activity activity);
  Doing(const Doing&) = delete;
  ~Doing();

 private:
  Activity outer_;
};

// Moves time that has just passed from the current activity to another.
void count_as(Activity activity, double seconds);
void count_in_frameworks(double seconds);
// Since the last call. Time outside any Doing is `waiting`.
Spent take_spent();

}  // namespace opdiff
