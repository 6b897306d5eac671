// Limits on how long, and how often, something is done.
#pragma once

#include <atomic>
#include <chrono>

namespace collgpu::engine {

using Clock = std::chrono::steady_clock;

/// How often a wait looks whether those that it waits for are still there.
constexpr std::chrono::milliseconds kCheckPeriod{250};

class Deadline {
public:
  explicit Deadline(Clock::duration from_now) : end_(Clock::now() + from_now) {}
  [[nodiscard]] bool passed() const { return Clock::now() > end_; }

private:
  Clock::time_point end_;
};

/// For work that is too costly to do at every chance. Any thread may ask.
class Interval {
public:
  explicit Interval(std::chrono::milliseconds period)
      : period_(period), next_(Clock::now() + period) {}

  /// True about once in each period.
  bool is_due() {
    const Clock::time_point now = Clock::now();
    if (now < next_.load(std::memory_order_relaxed)) {
      return false;
    }
    next_.store(now + period_, std::memory_order_relaxed);
    return true;
  }

private:
  std::chrono::milliseconds period_;
  std::atomic<Clock::time_point> next_;
};

} // namespace collgpu::engine
