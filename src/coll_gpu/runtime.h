// What a process's communicators and requests share.
#pragma once

#include "coll_gpu/parameters.h"
#include "coll_gpu/report.h"
#include "coll_gpu/watchdog.h"
#include "device/range.h"
#include "engine/process.h"

#include <optional>

namespace collgpu::component {

class Request;

class Runtime {
public:
  Runtime(Hotline& hotline, const Parameters& parameters);
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  engine::Process& process() { return process_; }
  Hotline& hotline() { return hotline_; }
  /// If there is one, the defaults are in force.
  [[nodiscard]] const std::exception_ptr& bad_parameter() const { return bad_parameter_; }

  // Null unless the user wants them.
  Report* report() { return report_ ? &*report_ : nullptr; }
  Watchdog* watchdog() { return watchdog_ ? &*watchdog_ : nullptr; }
  Watchdog::Watch watch(MPI_Comm comm, collgpu_kind kind, collgpu_form form) {
    return watchdog_ ? watchdog_->watch(comm, kind, form) : nullptr;
  }

  /// Like Background::add, and it has Open MPI's progress come to us from now on.
  void add_task(engine::Background::Condition may_start, std::function<void()> work);
  /// Any thread may hand a request in. The next progress within MPI completes it.
  void hand_in(Request& request);
  /// Gives the number of requests that it completed.
  int progress();

private:
  Hotline& hotline_;
  std::exception_ptr bad_parameter_;
  std::optional<Report> report_;
  std::optional<Watchdog> watchdog_;
  std::once_flag progress_requested_;
  std::mutex mutex_;
  std::vector<Request*> finished_;
  std::atomic<bool> any_finished_ = false;
  engine::Process process_; ///< Last, so that its helper thread is the first thing to end.
};

} // namespace collgpu::component
