// Notices when the application's kernels leave no room on the GPU for ours.
#pragma once

#include "device/queue.h"
#include "engine/wait.h"

namespace collgpu::engine {

/// A kernel of ours waits for thread blocks to end, however long those are, but a copy does not. So
/// while a GPU is crowded, the node's short calls make a *detour* through host memory.
///
/// A slow call proves nothing, since it may have waited for the default stream or for a peer. It
/// only leads to a probe: an empty kernel, timed by itself.
class Crowding {
public:
  static constexpr uint64_t kMostBytes = 64 << 10;

  /// For a short call on device buffers that made no detour.
  void note_call(Clock::duration taken) { lost_ += std::max(taken, kUsualTime) - kUsualTime; }

  [[nodiscard]] bool wants_probe() const { return detours_ == 0 && lost_ >= patience_; }
  /// The default stream must be drained. Gives the number of detours to ask the node for.
  uint16_t probe(device::Queue& queue, const Waiter& waiter);

  /// For each short call, with the most that any rank has asked for.
  bool makes_detour(uint16_t asked_for);

private:
  /// About what a detour takes.
  static constexpr Clock::duration kUsualTime = std::chrono::microseconds(25);
  static constexpr Clock::duration kLeastPatience = std::chrono::milliseconds(1);
  static constexpr uint16_t kFewestDetours = 32;

  Clock::duration lost_{}; ///< Since the last probe.
  Clock::duration patience_ = kLeastPatience;
  uint16_t detours_ = 0; ///< Still to come.
  uint16_t next_detours_ = kFewestDetours;
};

} // namespace collgpu::engine
