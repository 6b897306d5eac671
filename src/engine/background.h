// Work that goes on while the application does something else.
#pragma once

#include "engine/fiber.h"

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

namespace collgpu::engine {

/// Tasks are written like blocking calls and run on fibers, one at a time. The MPI library's
/// progress drives them, so a wait for a request needs no other thread. While the application stays
/// outside MPI, a helper thread takes over.
class Background {
public:
  using Condition = std::function<bool()>;

  /// The helper also calls `upkeep` now and then, as long as there are tasks.
  explicit Background(std::function<void()> upkeep) : upkeep_(std::move(upkeep)) {}
  ~Background();
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

  /// Neither function may throw. A task takes no fiber until it may start.
  void add(Condition may_start, std::function<void()> work);
  /// Takes each task as far as it can go. The calling thread must be within MPI.
  void progress() { attend(Driver::wait); }
  /// Progress for a call that has added a task, with its bytes if no task is ahead of it. Goes on
  /// for some microseconds, or until `note_under_way`.
  void set_going(uint64_t device_bytes);
  /// For the running task, once the GPU has its work or the first part of that.
  void note_under_way(bool has_more_steps) {
    has_more_steps_.store(has_more_steps, std::memory_order_relaxed);
    under_way_.fetch_add(1, std::memory_order_relaxed);
  }
  /// For the running task: whether a wait or a test of the application's drives it.
  [[nodiscard]] bool is_awaited() const { return driver_ == Driver::wait; }
  /// Starts the helper thread, which a job without device buffers does not need.
  void enlist_helper();

  /// For the running task. Throws what `is_met` throws.
  void suspend_until(const Condition& is_met);

  /// For the running task: while this exists, it runs only on threads that may call MPI.
  class WithinMpi {
  public:
    explicit WithinMpi(Background& background);
    ~WithinMpi() { *needs_mpi_ = false; }
    WithinMpi(const WithinMpi&) = delete;
    WithinMpi& operator=(const WithinMpi&) = delete;

  private:
    bool* needs_mpi_;
  };

  /// While this exists, the helper takes the tasks to be attended to. One round of progress on the
  /// network can last for several of its naps.
  class Visit {
  public:
    explicit Visit(Background& background) : visitors_(background.visitors_) { ++visitors_; }
    ~Visit() { --visitors_; }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

  private:
    std::atomic<int>& visitors_;
  };

private:
  enum class Driver { helper, start, wait };
  struct Task {
    Condition may_go_on;
    std::function<void()> work;
    std::unique_ptr<Fiber> fiber = nullptr;
    bool needs_mpi = false;
  };

  void attend(Driver driver);
  void drive(Driver driver) noexcept;
  bool run(Task& task);
  void help();

  std::function<void()> upkeep_;
  std::atomic<size_t> unfinished_ = 0;
  std::atomic<bool> polled_ = false; ///< By the application, since the helper last looked.
  std::atomic<int> visitors_ = 0;
  std::atomic<uint64_t> under_way_ = 0;
  std::atomic<bool> has_more_steps_ = false;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::condition_variable added_;
  std::condition_variable urged_; ///< Ends the helper's nap.
  bool is_urged_ = false;
  std::list<Task> new_tasks_;
  std::thread helper_;

  // Whoever sets `driving_` owns the rest.
  std::atomic<bool> driving_ = false;
  std::list<Task> tasks_;
  std::vector<std::unique_ptr<Fiber>> spare_fibers_;
  Task* running_ = nullptr;
  Driver driver_ = Driver::helper;
};

} // namespace collgpu::engine
