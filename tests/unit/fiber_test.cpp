#include "engine/fiber.h"

#include <gtest/gtest.h>

#include <stdexcept>
#include <thread>
#include <utility>

namespace collgpu::engine {
namespace {

/// Keeps numbers of both kinds in registers across each `pause`.
[[gnu::noinline]] double churn(uint64_t seed, const std::function<void()>& pause) {
  uint64_t previous = 1;
  double sum = 0;
  double weight = 1;
  for (int step = 0; step < 40; ++step) {
    pause();
    previous = std::exchange(seed, seed * 31 + previous);
    weight *= 0.75;
    sum += weight * static_cast<double>(seed % 1000);
  }
  return sum;
}

TEST(Fiber, BothSidesKeepTheirValuesWhicheverThreadResumesIt) {
  Fiber fiber;
  for (const bool changes_threads : {false, true}) {
    double inner = 0;
    fiber.assign([&] { inner = churn(7, [&] { fiber.suspend(); }); });
    const auto resume = [&] { EXPECT_FALSE(fiber.resume()); };
    const double outer = churn(9, [&] { changes_threads ? std::thread(resume).join() : resume(); });
    EXPECT_TRUE(fiber.resume());
    EXPECT_EQ(inner, churn(7, [] {}));
    EXPECT_EQ(outer, churn(9, [] {}));
  }
}

TEST(Fiber, CatchesWhatItThrowsAfterASuspension) {
  Fiber fiber;
  std::string caught;
  fiber.assign([&] {
    try {
      fiber.suspend();
      throw std::runtime_error("late");
    } catch (const std::runtime_error& error) {
      caught = error.what();
    }
  });
  EXPECT_FALSE(fiber.resume());
  std::thread([&] { EXPECT_TRUE(fiber.resume()); }).join();
  EXPECT_EQ(caught, "late");
}

} // namespace
} // namespace collgpu::engine
