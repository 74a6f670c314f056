#include "models/table_math.h"

#include <gtest/gtest.h>

#include <cmath>

namespace isofuse::table_math {
namespace {

TEST(TableMath, AgreesWithLibm) {
  for (int i = -3000; i <= 3000; ++i) {
    const double x = i * 0.0377;
    const double power = std::exp(x);
    ASSERT_NEAR(Exp(x) / power, 1, 1e-15) << x;
    ASSERT_NEAR(Log(power), std::log(power), 1e-15 * std::abs(x)) << x;
    for (const double angle : {x, x * 131071}) {
      ASSERT_NEAR(TurnBy(angle).cos, std::cos(angle), 1e-15) << angle;
      ASSERT_NEAR(TurnBy(angle).sin, std::sin(angle), 1e-15) << angle;
    }
  }
}

TEST(TableMath, HasTheUsualLimits) {
  EXPECT_EQ(Exp(0), 1);
  EXPECT_EQ(Exp(-HUGE_VAL), 0);
  EXPECT_EQ(Exp(1e3), HUGE_VAL);
  EXPECT_EQ(Log(0), -HUGE_VAL);
  EXPECT_EQ(Log(HUGE_VAL), HUGE_VAL);
  EXPECT_TRUE(std::isnan(Exp(NAN)) && std::isnan(Log(NAN)) && std::isnan(Log(-1)));
}

}  // namespace
}  // namespace isofuse::table_math
