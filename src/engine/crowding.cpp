#include "engine/crowding.h"

#include <algorithm>

namespace collgpu::engine {
namespace {

/// Up to the last look that found it unfinished, so that a pause of this thread does not count.
Clock::duration time_empty_kernel(device::Queue& queue, const Waiter& waiter) {
  kernels::LaunchWriter writer;
  writer.begin({}, 0, kernels::kVectorBytes, 1);
  writer.add_flags(kernels::Opcode::wait, 0, {});
  queue.launch(writer);
  const Clock::time_point start = Clock::now();
  Clock::time_point last = start;
  waiter.until("the GPU", [&] {
    const Clock::time_point now = Clock::now();
    const bool is_done = queue.done();
    last = is_done ? last : now;
    return is_done;
  });
  return last - start;
}

} // namespace

// Either answer is trusted for longer each time that it is repeated. Detours end sooner where
// probes are cheap, which keeps those to about a microsecond a call.
uint16_t Crowding::probe(device::Queue& queue, const Waiter& waiter) {
  constexpr Clock::duration kMostPatience = 16 * kLeastPatience;
  constexpr int64_t kMostDetours = 4096;
  const Clock::duration wait = time_empty_kernel(queue, waiter);
  lost_ = {};
  if (wait < kUsualTime) {
    patience_ = std::min(2 * patience_, kMostPatience);
    next_detours_ = kFewestDetours;
    return 0;
  }
  patience_ = kLeastPatience;
  const int64_t most =
      std::clamp<int64_t>(wait / std::chrono::microseconds(1), kFewestDetours, kMostDetours);
  return std::exchange(next_detours_, std::min<int64_t>(int64_t{2} * next_detours_, most));
}

bool Crowding::makes_detour(uint16_t asked_for) {
  detours_ = std::max(detours_, asked_for);
  if (detours_ == 0) {
    return false;
  }
  --detours_;
  lost_ = patience_; // So a probe follows the last.
  return true;
}

} // namespace collgpu::engine
