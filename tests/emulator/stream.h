// An emulated stream: a thread that runs its work in order, and late.
#pragma once

#include <atomic>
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
  Stream() {
    std::thread([this] { serve(); }).detach();
  }

  void add(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    ++pending_;
    work_.push_back(std::move(work));
    added_.notify_one();
  }

  [[nodiscard]] bool idle() const { return pending_ == 0; }

  void synchronise() const {
    while (!idle()) {
      std::this_thread::yield();
    }
  }

private:
  [[noreturn]] void serve() {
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
      --pending_;
    }
  }

  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::function<void()>> work_;
  std::atomic<int> pending_ = 0;
};

} // namespace emulator
