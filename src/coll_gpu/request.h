// A nonblocking or persistent call of ours, behind its MPI_Request.
#pragma once

#include "coll_gpu/kept_call.h"
#include "coll_gpu/runtime.h"
#include "coll_gpu/staged_call.h"
#include "coll_gpu/track.h"

namespace collgpu::component {

/// It keeps its communicator, and so its track, alive until the application frees it.
class Request {
public:
  /// `reading` must have layouts.
  Request(Runtime& runtime, const Stock& stock, Track& track, const collgpu_call& arguments,
          collgpu_form form, Reading reading);

  /// Passes ownership to the handle.
  static MPI_Request publish(std::unique_ptr<Request> request);

  [[nodiscard]] const Reading& reading() const { return reading_; }

  // On the application's thread.

  /// Around all that the call which starts it does for it.
  void begin();
  void return_to_application();
  /// For MPI_Start. `on_start` must see to it that `finish` is called.
  void start();
  std::function<void()> on_start;
  /// Wakes the application's wait. The request may then be gone.
  void complete();

  // In a task.

  /// Runs `work`, and remembers if it fails. False if it or anything since `begin` has.
  template <class Work> bool attempt(Work work) {
    try {
      if (!failure_) {
        work();
      }
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }
  /// For work that the other ranks wait for, whatever has failed before. If it fails, the job ends.
  template <class Work> void insist(Work work) {
    std::exception_ptr failure;
    try {
      work();
      return;
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    const engine::Background::WithinMpi scope(runtime_.process().background());
    end_job(stock_.membership().comm, failure, name_of(reading_.kind, form_));
  }
  /// Unless `has_met`, it first waits for the node's ranks. A failure reaches all the ranks.
  void run_on_engine(bool has_met);

  /// Gives the device buffers stand-ins.
  void stage(const char* reason);
  /// If that fails, it raises the alarm, and the call must still be passed on.
  void copy_in();
  /// Makes the stock request. It calls MPI, as does the next.
  void pass_on();
  void start_stock();

  /// Ends the call, or sees to that once the stock request is complete. After this the task must
  /// not touch the request or its communicator.
  void finish();

private:
  /// At once, since the application may never get to see the request complete.
  void explain_failure();

  Runtime& runtime_;
  const Stock& stock_;
  Track& track_;
  collgpu_form form_;
  KeptCall arguments_; ///< Before all that needs the communicator.
  Reading reading_;
  engine::Waiter waiter_;
  MPI_Request handle_ = nullptr;

  Watchdog::Watch watch_;
  std::optional<device::Range> range_;
  std::optional<engine::DefaultStreams> default_streams_;
  std::shared_ptr<const engine::Recipe> recipe_;
  std::optional<StagedCall> staged_;
  const char* reason_to_stage_ = nullptr;
  StockRequest stock_request_;
  int stock_status_ = MPI_SUCCESS;
  int error_ = MPI_SUCCESS; ///< Set once `failure_` has been explained.
  std::exception_ptr failure_;
  double start_time_ = 0;
};

/// Runs tasks one after another, in the order in which they come.
class Turns {
public:
  [[nodiscard]] bool are_over() const { return served_ == issued_; }

  /// `work` gives the request that it has served. That is finished only after the turn, since it
  /// may be all that keeps this alive.
  template <class Work> void take(Runtime& runtime, const Reading& reading, Work work) {
    const uint64_t bytes =
        are_over() && reading.call.has_device_buffer() ? reading.call.own_bytes() : 0;
    runtime.add_task([this, ticket = issued_++] { return served_ == ticket; },
                     [this, work] {
                       Request& request = *work();
                       ++served_;
                       request.finish();
                     });
    runtime.process().background().set_going(bytes);
  }

private:
  std::atomic<uint64_t> issued_ = 0;
  std::atomic<uint64_t> served_ = 0;
};

} // namespace collgpu::component
