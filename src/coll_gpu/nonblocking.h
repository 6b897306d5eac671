// A communicator's nonblocking calls.
#pragma once

#include "coll_gpu/request.h"

namespace collgpu::component {

/// None waits for another rank, so votes and set-up happen in the background too. Open MPI matches
/// its own nonblocking calls by their order. So while one of ours is yet to be served or passed on,
/// all later ones queue behind it, those on host memory and Ibarrier included.
class NonblockingCalls {
public:
  NonblockingCalls(Runtime& runtime, Stock& stock, const Wishes& wishes, Alarm& alarm)
      : runtime_(runtime), stock_(stock),
        track_(runtime.process(), stock, collgpu_nonblocking, wishes, alarm) {}

  /// See Router::call.
  int call(const collgpu_call& arguments, MPI_Request* handle);
  [[nodiscard]] bool queue_is_empty() const { return turns_.are_over(); }

private:
  void serve(Request& request, bool vote_is_due);

  Runtime& runtime_;
  Stock& stock_;
  Track track_;
  Turns turns_;
};

} // namespace collgpu::component
