// The one way that an application's thread waits.
#pragma once

#include "engine/environment.h"

#include <chrono>
#include <functional>

namespace collgpu::engine {

class Deadline {
public:
  explicit Deadline(std::chrono::milliseconds from_now) : end_(Clock::now() + from_now) {}
  [[nodiscard]] bool passed() const { return Clock::now() > end_; }

private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point end_;
};

class Waiter {
public:
  /// `watch` throws when waiting has become pointless.
  explicit Waiter(
      const Environment& environment, std::function<void()> watch = [] {})
      : environment_(environment), watch_(std::move(watch)) {}

  /// `what` completes the sentence "waited for ...".
  template <class Condition> void until(const char* what, Condition is_met) const {
    std::optional<Deadline> deadline;
    for (unsigned polls = 1; !is_met(); ++polls) {
      if (polls % kPollsPerProgress == 0) {
        environment_.progress();
      }
      if (polls % kPollsPerWatch == 0) {
        keep_watch(what, deadline);
      }
    }
  }

private:
  // Most waits end within a microsecond, which a single round of progress can take.
  static constexpr unsigned kPollsPerProgress = 32;
  static constexpr unsigned kPollsPerWatch = 4096;

  void keep_watch(const char* what, std::optional<Deadline>& deadline) const {
    watch_();
    const int seconds = environment_.settings.timeout_seconds;
    if (seconds != 0 && !deadline) {
      deadline.emplace(std::chrono::seconds(seconds));
    }
    if (deadline && deadline->passed()) {
      throw std::runtime_error("waited more than " + std::to_string(seconds) +
                               " s (coll_gpu_timeout) for " + what);
    }
  }

  const Environment& environment_;
  std::function<void()> watch_;
};

} // namespace collgpu::engine
