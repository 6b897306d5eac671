#include "kernels/layout.h"

#include <gtest/gtest.h>

#include <cstring>

namespace collgpu::test {
namespace {

using namespace kernels;
using Runs = std::vector<std::pair<int64_t, uint64_t>>;

/// Stands for a GPU whose every byte holds its own address. A store notes where each byte is from.
struct Tracer {
  std::vector<int64_t>* offsets;
  uint64_t* loaded;

  static constexpr uint64_t kSpread = uint64_t{1} << 60;

  template <class T> T load(uint64_t address, bool is_list) const {
    T value{};
    EXPECT_EQ(address % sizeof(T), 0);
    if (is_list) {
      std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
    } else {
      *loaded = address;
    }
    return value;
  }
  template <class T> void store(uint64_t address, T, bool) const {
    for (size_t i = 0; i < sizeof(T); ++i) {
      offsets->at(address + i) = static_cast<int64_t>(*loaded + i - kSpread);
    }
  }
};

struct Outcome {
  size_t runs;
  int launches;
  int width;
  bool operator==(const Outcome&) const = default;
};

/// Checks that the host and the kernel both find every byte from `first` on.
Outcome check(const Runs& runs, int count, int64_t extent, uint64_t first = 0) {
  Layout::Builder builder;
  std::vector<int64_t> expected;
  for (int element = 0; element < count; ++element) {
    for (const auto& [offset, length] : runs) {
      builder.add_run(offset, element == 0 ? length : 0);
      for (uint64_t i = 0; i < length; ++i) {
        expected.push_back(element * extent + offset + static_cast<int64_t>(i));
      }
    }
  }
  expected.erase(expected.begin(), expected.begin() + static_cast<ptrdiff_t>(first));
  const Layout layout = std::move(builder).finish(extent);

  std::vector<int64_t> by_host(expected.size());
  layout.for_runs(first, expected.size(), [&](int64_t offset, uint64_t position, uint64_t length) {
    for (uint64_t i = 0; i < length; ++i) {
      by_host.at(position - first + i) = offset + static_cast<int64_t>(i);
    }
  });
  EXPECT_EQ(by_host, expected);

  std::vector<int64_t> by_kernel(expected.size());
  Outcome outcome{layout.runs(), 0, 0};
  for (uint64_t done = 0; done < expected.size(); ++outcome.launches) {
    Pack pack{};
    pack.spread = Tracer::kSpread;
    pack.packed = done;
    pack.first = first + done;
    pack.bytes = expected.size() - done;
    pack.runs = reinterpret_cast<uint64_t>(layout.prepare(pack).data());
    uint64_t loaded = 0;
    for (unsigned thread = 0; thread < 3; ++thread) {
      run_pack(pack, Tracer{&by_kernel, &loaded}, thread, 3);
    }
    outcome.width = pack.width;
    done += pack.bytes;
  }
  EXPECT_EQ(by_kernel, expected);
  return outcome;
}

TEST(Strided, KnowsHowFarItReachesAndRejectsNonsense) {
  using Reach = std::pair<int64_t, int64_t>;
  EXPECT_EQ(Strided{}.reach(100), Reach(0, 100));
  const Strided backwards{{{{24, 1000}, {8, -16}}, 2}};
  EXPECT_EQ(backwards.reach(72), Reach(-32, 2008));
  EXPECT_EQ(backwards.reach(4), Reach(0, 4));
  EXPECT_THROW((void)(Strided{{{{0, 8}}, 1}}.reach(8)), std::runtime_error);
  EXPECT_THROW((void)(Strided{{{{8, INT64_MAX / 2}}, 1}}.reach(32)), std::runtime_error);
  EXPECT_THROW((void)(Strided{{{}, 99}}.reach(8)), std::runtime_error);
}

TEST(Layout, KeepsAPaddedStructAsItsFields) {
  EXPECT_EQ(check({{0, 4}, {8, 8}}, 1000, 24), (Outcome{2, 1, 4}));
  EXPECT_EQ(check({{0, 2}, {4, 4}}, 1000, 12, 3), (Outcome{2, 1, 1}));
}

TEST(Layout, FoldsASubarrayIntoOneRunOfVectors) {
  Runs rows;
  for (int64_t plane = 1; plane < 13; ++plane) {
    for (int64_t row = 2; row < 9; ++row) {
      rows.emplace_back(plane * 4096 + row * 256 + 32, 48);
    }
  }
  EXPECT_EQ(check(rows, 2, 1 << 16, 160), (Outcome{1, 1, 16}));
}

TEST(Layout, JoinsRunsThatTouch) { EXPECT_EQ(check({{8, 4}, {12, 4}}, 5, 16), (Outcome{1, 1, 8})); }

TEST(Layout, TakesRunsAndElementsThatGoBackwards) {
  EXPECT_EQ(check({{16, 4}, {8, 4}, {-8, 4}}, 3, -32), (Outcome{3, 1, 4}));
}

TEST(Layout, TakesMoreLevelsThanItFolds) {
  Runs runs{{0, 4}};
  for (int64_t stride = 12; runs.size() < 128; stride *= 3) {
    for (const auto& [offset, length] : Runs(runs)) {
      runs.emplace_back(offset + stride, length);
    }
  }
  EXPECT_EQ(check(runs, 2, 1 << 20), (Outcome{8, 1, 4}));
}

TEST(Layout, SendsALongIrregularListInParts) {
  Runs runs;
  for (int64_t run = 0; run < 40'000; ++run) {
    runs.emplace_back(run * 32 + run * run % 7 * 4, 4);
  }
  EXPECT_EQ(check(runs, 2, 1 << 21, 8), (Outcome{40'000, 6, 4}));
}

} // namespace
} // namespace collgpu::test
