// A communicator's persistent requests.
#pragma once

#include "coll_gpu/request.h"

#include <map>

namespace collgpu::component {

/// The ranks vote on each request when it is made. They may start their requests in different
/// orders, so before the engine runs one they agree on one that all have started.
///
/// Between nodes, agreeing takes as long as a short call. So a few short requests get a *side
/// track* each, where they need not take turns with any other.
class PersistentCalls {
public:
  PersistentCalls(Runtime& runtime, Stock& stock, const Wishes& wishes, Alarm& alarm)
      : runtime_(runtime), stock_(stock), wishes_(wishes),
        track_(runtime.process(), stock, collgpu_persistent, wishes, alarm) {}

  /// See Router::call. No nonblocking call may be waiting to be passed on.
  int init(const collgpu_call& arguments, MPI_Request* handle);

private:
  static constexpr uint64_t kNone = ~uint64_t{0};

  struct SideTrack {
    Track track;
    Turns turns{};
    std::weak_ptr<void> user{}; ///< Ends with its request.
  };

  /// Collective. Null unless one is free on every rank, and suits the call.
  SideTrack* find_side_track(const Reading& reading);
  void start_on_side_track(Request& request, SideTrack& side);
  void start_on_engine(Request& request, uint64_t number);
  void start_staged(Request& request);
  Request* serve_one();
  uint64_t agree_on_request();
  /// The lowest number from `least` on, or kNone.
  uint64_t first_started(uint64_t least);

  Runtime& runtime_;
  Stock& stock_;
  Wishes wishes_;
  Track track_;
  Turns turns_;
  std::array<std::unique_ptr<SideTrack>, 4> side_tracks_;
  uint64_t made_ = 0;
  std::mutex mutex_;
  std::map<uint64_t, Request*> started_; ///< By the order in which they were made.
};

} // namespace collgpu::component
