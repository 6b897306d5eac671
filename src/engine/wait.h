// The one way that a call waits, on the application's thread or in the background.
#pragma once

#include "engine/background.h"
#include "engine/deadline.h"
#include "engine/environment.h"

#include <functional>

namespace collgpu::engine {

class Waiter {
public:
  /// With a `background`, only its tasks may use this.
  explicit Waiter(const Environment& environment, Background* background = nullptr)
      : environment_(environment), background_(background) {}
  /// `watch` throws when waiting has become pointless.
  Waiter(const Waiter& like, std::function<void()> watch)
      : environment_(like.environment_), background_(like.background_), watch_(std::move(watch)) {}

  [[nodiscard]] bool in_background() const { return background_ != nullptr; }

  /// Whether the application is waiting too.
  [[nodiscard]] bool is_awaited() const { return !in_background() || background_->is_awaited(); }
  /// `what` completes the sentence "waited for ...".
  template <class Condition> void until(const char* what, Condition is_met) const {
    if (in_background()) {
      if (!is_met()) {
        suspend_until(what, std::ref(is_met));
      }
      return;
    }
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

  /// For a wait that mostly ends sooner than a task could be suspended and resumed.
  template <class Condition> void shortly_until(const char* what, Condition is_met) const {
    for (unsigned polls = 0; in_background() && polls < kPollsBeforeSuspending; ++polls) {
      if (is_met()) {
        return;
      }
    }
    until(what, is_met);
  }

  /// With no watch and no timeout.
  void patiently_until(const Background::Condition& is_met) const {
    if (in_background()) {
      background_->suspend_until(is_met);
      return;
    }
    while (!is_met()) {
      environment_.progress();
    }
  }

private:
  // Most waits end within a microsecond, which a single round of progress can take.
  static constexpr unsigned kPollsPerProgress = 32;
  static constexpr unsigned kPollsPerWatch = 4096;

  static constexpr unsigned kPollsBeforeSuspending = 256; ///< About a microsecond.
  static constexpr unsigned kBackgroundPollsPerWatch = 256;

  void suspend_until(const char* what, const Background::Condition& is_met) const {
    std::optional<Deadline> deadline;
    unsigned polls = 0;
    const auto watchful = [&] {
      if (is_met()) {
        return true;
      }
      if (++polls % kBackgroundPollsPerWatch == 0) {
        keep_watch(what, deadline);
      }
      return false;
    };
    background_->suspend_until(std::ref(watchful));
  }

  void keep_watch(const char* what, std::optional<Deadline>& deadline) const {
    if (watch_) {
      watch_();
    }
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
  Background* background_;
  std::function<void()> watch_;
};

} // namespace collgpu::engine
