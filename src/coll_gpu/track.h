// A series of calls that all ranks of a communicator make in the same order.
#pragma once

#include "coll_gpu/alarm.h"
#include "coll_gpu/report.h"
#include "coll_gpu/stock.h"
#include "engine/communicator.h"
#include "engine/wake_schedule.h"

namespace collgpu::component {

/// What a communicator's tracks are to do, by the user's word.
struct Wishes {
  hier::Forced algorithm;
  bool serve_host_buffers;
};

/// All ranks must take the engine or none, yet each knows only its own buffers. So a track starts
/// dormant, where every rank ends up in the stock collective, and wakes by a vote.
///
/// MPI does not order the progress of blocking, nonblocking and persistent calls against each
/// other, so each form has its own track.
class Track {
public:
  Track(engine::Process& process, Stock& stock, collgpu_form form, const Wishes& wishes,
        Alarm& alarm);

  [[nodiscard]] bool is_awake() const { return mode_ == Mode::awake; }
  [[nodiscard]] bool is_dormant() const { return mode_ == Mode::dormant; }
  Alarm& alarm() { return alarm_; }
  /// For the report.
  [[nodiscard]] const char* reason_to_stage(const Reading& reading) const;

  /// Counts a call that suits the engine.
  bool vote_is_due(const Reading& reading);
  /// The call that host programs make most is a short allreduce, and reading it in full would
  /// double what we cost them. If this is one that goes straight to stock, counts it.
  bool lets_pass(const collgpu_call& arguments);
  /// Collective, in the track's form. True if any rank wants the engine, and it is awake.
  bool vote(const Reading& reading);
  /// The same, where all ranks know that they want it.
  bool wake(const Reading& reading);
  /// Collective, likewise: the bits that any rank has set.
  unsigned union_of(unsigned mine);

  /// It must be awake.
  engine::Communicator& engine() { return *engine_; }

private:
  enum class Mode { dormant, awake, refused };

  [[nodiscard]] engine::Waiter waiter(bool in_background) const;

  engine::Process& process_;
  Stock& stock_;
  collgpu_form form_;
  Wishes wishes_;
  Alarm& alarm_;
  std::atomic<Mode> mode_ = Mode::dormant;
  std::atomic<bool> has_seen_device_buffer_ = false;
  /// One for each collective, so that a start-up full of others does not delay its first vote.
  std::array<engine::WakeSchedule, collgpu_reduce_local + 1> schedules_;
  std::unique_ptr<engine::Communicator> engine_;
};

/// A call that moved no data has no recipe.
Path path_of(const engine::Recipe* recipe);

} // namespace collgpu::component
