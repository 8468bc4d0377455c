// Random formulas against the same arithmetic on numbers.

#include "dialects/sizes/Size.h"

#include <gtest/gtest.h>

#include <random>

using namespace nncc;

namespace {

std::pair<Symbol, Symbol> symbols() { return {{"first", 1, 12}, {"it's", 0, 9}}; }

struct Formula {
  Size size;
  std::function<int64_t(int64_t, int64_t)> valueAt;
};

Formula randomFormula(std::mt19937 &random, int depth) {
  if (depth == 0) {
    const int64_t number = static_cast<int64_t>(random() % 13) - 4;
    const std::array<Formula, 3> leaves = {
        {{Size::of(symbols().first), [](int64_t x, int64_t) { return x; }},
         {Size::of(symbols().second), [](int64_t, int64_t y) { return y; }},
         {number, [=](int64_t, int64_t) { return number; }}}};
    return leaves[random() % leaves.size()];
  }
  const Formula a = randomFormula(random, depth - 1), b = randomFormula(random, random() % depth);
  auto combine = [&](auto function) {
    return Formula{function(a.size, b.size), [=](int64_t x, int64_t y) {
                     return function(a.valueAt(x, y), b.valueAt(x, y));
                   }};
  };
  using std::max, std::min;
  switch (random() % 6) {
  case 0:
    return combine(std::plus());
  case 1:
    return combine(std::minus());
  case 2:
    return combine(std::multiplies());
  case 3:
    return combine([]<typename T>(const T &x, const T &y) { return floorDiv(x, max(y, T(1))); });
  case 4:
    return combine([](const auto &x, const auto &y) { return min(x, y); });
  default:
    return combine([](const auto &x, const auto &y) { return max(x, y); });
  }
}

TEST(Sizes, SimplifyingKeepsEveryValueWithinTheBounds) {
  std::mt19937 random(0);
  const auto [first, second] = symbols();
  for (int round = 0; round < 300; ++round) {
    const auto [size, valueAt] = randomFormula(random, 4);
    SCOPED_TRACE(size.str());
    const Interval bounds = size.bounds();
    ASSERT_EQ(size.planned(), valueAt(first.most, second.most));
    ASSERT_EQ(parseSize(size.str(/*withRanges=*/true)).planned(), size.planned());
    for (int64_t x = first.least; x <= first.most; ++x)
      for (int64_t y = second.least; y <= second.most; ++y) {
        const int64_t value = valueAt(x, y);
        ASSERT_EQ(
            size.substitute([&](const Symbol &symbol) { return symbol == first ? x : y; }).fixed(),
            value);
        ASSERT_TRUE(bounds.least <= value && value <= bounds.most) << value;
      }
  }
}

TEST(Sizes, StridesInARowMerge) {
  const Size n = Size::of({"n", 1, 1000});
  auto halve = [](const Size &size) { return floorDiv(size - 1, 2) + 1; };
  EXPECT_EQ(halve(halve(halve(n))), ceilDiv(n, 8));
  EXPECT_TRUE(isAtMost(n, 8 * ceilDiv(n, 8)));
  EXPECT_EQ((6 * n * n + 3 * n).exactQuotient(3 * n), 2 * n + 1);
}

} // namespace
