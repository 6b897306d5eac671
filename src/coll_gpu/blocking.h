// A communicator's blocking calls. Each takes one of three paths: the engine, staging or stock.
#pragma once

#include "coll_gpu/runtime.h"
#include "coll_gpu/track.h"

namespace collgpu::component {

class BlockingCalls {
public:
  BlockingCalls(Runtime& runtime, collgpu_module* module, const Membership& membership,
                const Wishes& wishes, Alarm& alarm)
      : runtime_(runtime), stock_(module, membership),
        track_(runtime.process(), stock_, collgpu_blocking, wishes, alarm) {}

  /// See Router::call.
  int call(const collgpu_call& arguments);
  /// MPI_Reduce_local is no collective, so any number of threads may be in it.
  int reduce_local(const collgpu_call& arguments);

  Stock& stock() { return stock_; }

private:
  /// Describes the path taken unless `path` is null.
  int route(const collgpu_call& arguments, Reading& reading, bool has_layouts, Path* path);
  int run_on_engine(const Reading& reading, Path* path);
  int stage(const collgpu_call& arguments, const Reading& reading);
  int pass_on(const collgpu_call& arguments);
  /// Gives the error of the exception that is being handled.
  [[nodiscard]] static int explain_failure(const Reading& reading);
  /// Then the job ends when the call returns, and no other rank need be told.
  [[nodiscard]] bool errors_are_fatal() const {
    return collgpu_errors_are_fatal(stock_.membership().comm);
  }

  Runtime& runtime_;
  Stock stock_;
  Track track_;
  std::mutex local_mutex_;
};

} // namespace collgpu::component
