#include "engine/background.h"

#include "device/driver.h"
#include "engine/deadline.h"

#include <sys/prctl.h>

namespace collgpu::engine {

Background::~Background() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  added_.notify_one();
  urged_.notify_one();
  if (helper_.joinable()) {
    helper_.join();
  }
}

void Background::add(Condition may_start, std::function<void()> work) {
  {
    const std::scoped_lock lock(mutex_);
    new_tasks_.push_back({std::move(may_start), std::move(work)});
    ++unfinished_;
  }
  added_.notify_one();
}

void Background::attend(Driver driver) {
  if (unfinished_.load(std::memory_order_relaxed) != 0) {
    polled_.store(true, std::memory_order_relaxed);
    drive(driver);
  }
}

// Ranks mostly come within microseconds of each other. If so, a call can be on the GPU before the
// application goes on, where the helper would take several naps to get it there.
void Background::set_going(uint64_t device_bytes) {
  constexpr uint64_t kBytesPerMicrosecond = 512 << 10;
  constexpr uint64_t kLongBytes = 4 << 20;
  const uint64_t patience = std::min<uint64_t>(4 + device_bytes / kBytesPerMicrosecond, 40);
  const Deadline deadline(std::chrono::microseconds{patience});
  const uint64_t before = under_way_;
  do {
    attend(Driver::start);
  } while (device_bytes != 0 && under_way_ == before && unfinished_ != 0 && !deadline.passed());
  if (device_bytes >= kLongBytes && (under_way_ == before || has_more_steps_)) {
    polled_.store(false, std::memory_order_relaxed);
    {
      const std::scoped_lock lock(mutex_);
      is_urged_ = true;
    }
    urged_.notify_one();
  }
}

void Background::enlist_helper() {
  const std::scoped_lock lock(mutex_);
  if (!helper_.joinable()) {
    helper_ = std::thread([this] { help(); });
  }
}

// A task may call MPI, whose progress comes back here, so a busy driver is never waited for.
void Background::drive(Driver driver) noexcept {
  if (driving_.exchange(true, std::memory_order_acquire)) {
    return;
  }
  driver_ = driver;
  if (unfinished_ != tasks_.size()) {
    const std::scoped_lock lock(mutex_);
    tasks_.splice(tasks_.end(), new_tasks_);
  }
  for (auto task = tasks_.begin(); task != tasks_.end();) {
    if ((driver != Driver::helper || !task->needs_mpi) && task->may_go_on() && run(*task)) {
      task = tasks_.erase(task);
      --unfinished_;
    } else {
      ++task;
    }
  }
  driving_.store(false, std::memory_order_release);
}

bool Background::run(Task& task) {
  if (!task.fiber) {
    if (spare_fibers_.empty()) {
      spare_fibers_.push_back(std::make_unique<Fiber>());
    }
    task.fiber = std::move(spare_fibers_.back());
    spare_fibers_.pop_back();
    task.fiber->assign(std::move(task.work));
  }
  running_ = &task;
  if (!task.fiber->resume()) {
    return false;
  }
  spare_fibers_.push_back(std::move(task.fiber));
  return true;
}

// The driver polls the condition from its own stack, which saves two switches of stacks each time.
void Background::suspend_until(const Condition& is_met) {
  Task& task = *running_;
  std::exception_ptr failure;
  task.may_go_on = [&] {
    try {
      return is_met();
    } catch (...) {
      failure = std::current_exception();
      return true;
    }
  };
  task.fiber->suspend();
  if (failure) {
    std::rethrow_exception(failure);
  }
}

Background::WithinMpi::WithinMpi(Background& background)
    : needs_mpi_(&background.running_->needs_mpi) {
  *needs_mpi_ = true;
  if (background.driver_ == Driver::helper) {
    background.suspend_until([] { return true; });
  }
}

// The helper naps instead of spinning, because it often shares the application's core. There each
// look costs the application microseconds, so it looks ever more rarely while it is not needed. It
// stays up for a while after the last task, so that the next need not pay for waking it.
void Background::help() {
  constexpr std::chrono::microseconds kShortestNap{15};
  constexpr std::chrono::microseconds kLongestNap = 32 * kShortestNap;
  prctl(PR_SET_TIMERSLACK, 1000); // Nanoseconds. By default a nap would last 50 us longer.
  device::relax_stream_capture();
  std::chrono::microseconds nap = kShortestNap;
  for (std::unique_lock lock(mutex_); !stopping_;) {
    const bool is_urged = urged_.wait_for(lock, nap, [this] { return is_urged_ || stopping_; });
    is_urged_ = false;
    const bool attended = polled_.exchange(false) || driving_ || visitors_ != 0;
    if (!attended && unfinished_ != 0) {
      lock.unlock();
      drive(Driver::helper);
      upkeep_();
      lock.lock();
      nap = kShortestNap;
    } else if (!attended && nap == kLongestNap) {
      added_.wait(lock, [this] { return unfinished_ != 0 || stopping_; });
      device::relax_stream_capture(); // CUDA may not have been initialised before.
      nap = kShortestNap;
    } else {
      nap = is_urged ? kShortestNap : std::min(2 * nap, kLongestNap);
    }
  }
}

} // namespace collgpu::engine
