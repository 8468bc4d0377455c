#include "runtime/core/Layout.h"

#include "runtime/core/Copy.h"
#include "runtime/core/Index.h"

#include <gtest/gtest.h>

#include <numeric>

namespace nncc {
namespace {

Shape offsetsInRowMajorOrder(const Layout &layout) {
  Shape offsets;
  forEachIndex(layout.shape,
               [&](Dims index) { offsets.push_back(layout.offset + layout.offsetOf(index)); });
  return offsets;
}

TEST(Layout, AReshapedViewVisitsTheSameElements) {
  const Shape shape = {2, 1, 6, 4};
  Shape order = rowMajorOrder(shape.size());
  int views = 0;
  do {
    Layout layout = Layout::dense(ElementType::F32, shape, order);
    for (const Shape &target :
         {Shape{48}, {2, 24}, {12, 4}, {2, 3, 2, 4}, {3, 16}, {4, 3, 1, 4}, {8, 6}}) {
      std::optional<Layout> view = layout.reshaped(target);
      EXPECT_TRUE(view || !layout.isRowMajor());
      if (view) {
        EXPECT_EQ(offsetsInRowMajorOrder(*view), offsetsInRowMajorOrder(layout));
        ++views;
      }
    }
  } while (std::ranges::next_permutation(order).found);
  EXPECT_GT(views, 24);
}

TEST(Layout, ASizeThatWouldWrapIsAnError) {
  EXPECT_THROW(elementCount(Shape{int64_t{1} << 32, int64_t{1} << 32}), Error);
  EXPECT_THROW(elementCount(Shape{0, int64_t{1} << 40, int64_t{1} << 40}), Error);
  EXPECT_THROW((Layout{ElementType::F32, {3}, {int64_t{1} << 62}, 0, {}}.byteRange()), Error);
}

TEST(Layout, PackingSplitsBlocksOffAndPadsWithZeros) {
  Packing pairsOfRows{{3, 2}, {4, 2}, {0}, {2}};
  std::vector<float> plain(6), packed(pairsOfRows.storedElements(), -1);
  std::iota(plain.begin(), plain.end(), 1);
  repack(ElementType::F32, plain.data(), Packing::rowMajor(Shape{3, 2}), packed.data(),
         pairsOfRows);
  EXPECT_EQ(packed, (std::vector<float>{1, 3, 2, 4, 5, 0, 6, 0}));
}

TEST(Layout, RepackingNeedsOnlyTheSameElements) {
  // Taps first, as 2x2 and then as 4.
  Packing square{{3, 2, 2}, {1, 6, 3}, {}, {}}, flat{{3, 4}, {1, 3}, {}, {}};
  std::vector<float> source(12), result(12);
  std::iota(source.begin(), source.end(), 0);
  repack(ElementType::F32, source.data(), square, result.data(), flat);
  EXPECT_EQ(result, source);
  repack(ElementType::F32, source.data(), flat, result.data(), Packing::rowMajor(Shape{2, 6}));
  EXPECT_EQ(result, (std::vector<float>{0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11}));
  EXPECT_THROW(
      repack(ElementType::F32, source.data(), flat, result.data(), Packing::rowMajor(Shape{3, 3})),
      Error);
}

} // namespace
} // namespace nncc
