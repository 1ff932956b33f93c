#include "run/duration.h"

#include <gtest/gtest.h>

namespace opdiff {
namespace {

// Ten tasks of two seconds come first, then 10,000 of three milliseconds.
TEST(TimeLeft, IsNotMisledByTheLongTasksAtTheStart) {
  TimeLeft left;
  for (int i = 0; i < 10; ++i) left.expect(0.5);
  for (int i = 0; i < 10'000; ++i) left.expect(0);
  EXPECT_FALSE(left.seconds());

  for (int i = 0; i < 5; ++i) left.settle(0.5, 2);
  EXPECT_NEAR(left.seconds().value_or(0), 40, 15);

  for (int i = 0; i < 5; ++i) left.settle(0.5, 2);
  for (int i = 0; i < 1000; ++i) left.settle(0, 0.003);
  EXPECT_NEAR(left.seconds().value_or(0), 27, 0.01);
  for (int i = 0; i < 9000; ++i) left.forget(0);
  EXPECT_NEAR(left.seconds().value_or(1), 0, 1e-6);
}

}  // namespace
}  // namespace opdiff
