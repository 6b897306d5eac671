// When the ranks of a dormant communicator vote on waking the engine.
#pragma once

#include <bit>
#include <cstdint>

namespace collgpu::engine {

/// A vote on every call would double the latency of programs that use no GPU. These are rare, and
/// depend only on what all ranks know: the number of the call and its size.
class WakeSchedule {
public:
  /// Counts the call.
  bool vote_is_due(uint64_t bytes) {
    ++calls_;
    return std::has_single_bit(calls_) || calls_ % kPeriod == 0 || bytes >= kLargeBytes;
  }

private:
  static constexpr uint64_t kPeriod = 256;
  static constexpr uint64_t kLargeBytes = 1 << 20;

  uint64_t calls_ = 0;
};

} // namespace collgpu::engine
