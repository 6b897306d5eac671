#include "engine/staging.h"

#include <gtest/gtest.h>

#include <set>

namespace collgpu::test {
namespace {

using Runs = std::vector<std::pair<int64_t, size_t>>;

/// Checks that the blocks cover exactly the data, and gives their number.
size_t copies_for(const Runs& runs, int count, int64_t extent) {
  engine::Layout layout(count, extent);
  std::multiset<int64_t> expected;
  std::multiset<int64_t> covered;
  const auto add = [](std::multiset<int64_t>& bytes, int64_t first, size_t length) {
    for (size_t i = 0; i < length; ++i) {
      bytes.insert(first + static_cast<int64_t>(i));
    }
  };
  for (const auto& [offset, length] : runs) {
    layout.add_run(offset, length);
    for (int element = 0; element < count; ++element) {
      add(expected, offset + element * extent, length);
    }
  }
  for (const auto& [offset, shape] : layout.blocks()) {
    for (size_t row = 0; row < shape.height; ++row) {
      add(covered, offset + static_cast<int64_t>(row * shape.pitch), shape.width);
    }
  }
  EXPECT_EQ(covered, expected);
  return layout.blocks().size();
}

TEST(Layout, CopiesContiguousDataAtOnce) { EXPECT_EQ(copies_for({{0, 8}}, 1000, 8), 1); }

TEST(Layout, CopiesEachFieldOfAPaddedStructAtOnce) {
  EXPECT_EQ(copies_for({{0, 2}, {4, 4}}, 1000, 12), 2);
}

TEST(Layout, CopiesEachStridedVectorAtOnce) {
  Runs runs;
  for (int64_t row = 0; row < 500; ++row) {
    runs.emplace_back(row * 24, 8);
  }
  EXPECT_EQ(copies_for(runs, 2, 12000), 2);
}

TEST(Layout, TakesRunsAndElementsThatGoBackwards) {
  EXPECT_EQ(copies_for({{16, 4}, {8, 4}, {-8, 4}}, 3, -32), 9);
}

} // namespace
} // namespace collgpu::test
