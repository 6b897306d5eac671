// An emulated stream: a thread that runs its work in order, and late.
#pragma once

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <thread>

namespace emulator {

/// Never destroyed, like the driver's threads.
class Stream {
public:
  Stream() : older_(newest.load()) {
    while (!newest.compare_exchange_weak(older_, this)) {
    }
    std::thread([this] { serve(); }).detach();
  }

  void add(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    ++added_count_;
    work_.push_back(std::move(work));
    added_.notify_one();
  }

  [[nodiscard]] bool idle() const { return done_count_ == added_count_; }

  void synchronise() const {
    for (const uint64_t added = added_count_; done_count_ < added;) {
      std::this_thread::yield();
    }
  }

  /// As the driver does when it frees memory or loads a module.
  static void synchronise_all() {
    for (const Stream* stream = newest; stream != nullptr; stream = stream->older_) {
      stream->synchronise();
    }
  }

private:
  static inline std::atomic<Stream*> newest = nullptr;

  [[noreturn]] void serve() {
    std::fesetenv(FE_DFL_ENV); // A GPU does not inherit its caller's.
    std::minstd_rand random(std::random_device{}());
    for (;;) {
      std::unique_lock lock(mutex_);
      added_.wait(lock, [this] { return !work_.empty(); });
      const std::function<void()> work = std::move(work_.front());
      work_.pop_front();
      lock.unlock();
      if (random() % 4 == 0) {
        std::this_thread::sleep_for(std::chrono::microseconds(random() % 200));
      }
      work();
      ++done_count_;
    }
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::function<void()>> work_;
  std::atomic<uint64_t> added_count_ = 0;
  std::atomic<uint64_t> done_count_ = 0;
  Stream* older_;
};

} // namespace emulator
