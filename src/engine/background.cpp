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

void Background::progress() {
  if (unfinished_.load(std::memory_order_relaxed) != 0) {
    polled_.store(true, std::memory_order_relaxed);
    drive(true);
  }
}

void Background::progress_until_under_way(std::chrono::microseconds at_most) {
  const Deadline deadline(at_most);
  const uint64_t before = set_going_;
  do {
    progress();
  } while (at_most.count() != 0 && set_going_ == before && unfinished_ != 0 && !deadline.passed());
  polled_.store(false, std::memory_order_relaxed); // The application is about to leave MPI.
}

void Background::enlist_helper() {
  const std::scoped_lock lock(mutex_);
  if (!helper_.joinable()) {
    helper_ = std::thread([this] { help(); });
  }
}

// A task may call MPI, whose progress comes back here, so a busy driver is never waited for.
void Background::drive(bool within_mpi) noexcept {
  if (driving_.exchange(true, std::memory_order_acquire)) {
    return;
  }
  within_mpi_ = within_mpi;
  if (unfinished_ != tasks_.size()) {
    const std::scoped_lock lock(mutex_);
    tasks_.splice(tasks_.end(), new_tasks_);
  }
  for (auto task = tasks_.begin(); task != tasks_.end();) {
    if ((within_mpi || !task->needs_mpi) && task->may_go_on() && run(*task)) {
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

// The driver polls the condition from its own stack, since a switch of stacks is a system call.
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
  if (!background.within_mpi_) {
    background.suspend_until([] { return true; });
  }
}

// The helper naps instead of spinning, because it often shares the application's core. It stays up
// for a while after the last task, so that the next need not pay for waking it.
void Background::help() {
  constexpr auto kNap = std::chrono::microseconds(20);
  constexpr int kIdleNaps = 50;
  prctl(PR_SET_TIMERSLACK, 1000); // Nanoseconds. By default a nap would last 50 us longer.
  for (int idle_naps = kIdleNaps; !stopping_;) {
    if (idle_naps == kIdleNaps) {
      std::unique_lock lock(mutex_);
      added_.wait(lock, [this] { return unfinished_ != 0 || stopping_; });
      device::relax_stream_capture(); // CUDA may not have been initialised before.
    }
    std::this_thread::sleep_for(kNap);
    const bool attended = polled_.exchange(false);
    idle_naps = attended || unfinished_ != 0 ? 0 : idle_naps + 1;
    if (!attended && unfinished_ != 0) {
      drive(false);
      upkeep_();
    }
  }
}

} // namespace collgpu::engine
