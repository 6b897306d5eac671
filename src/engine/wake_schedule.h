// When the ranks of a dormant communicator vote on waking the engine.
#pragma once

#include <bit>
#include <cstdint>

namespace collgpu::engine {

/// A vote on every call would double the latency of programs that use no GPU. These are rare, and
/// depend only on what all ranks know: the number of the call and its size.
class WakeSchedule {
public:
  /// At the next call.
  [[nodiscard]] bool vote_is_due(uint64_t bytes) const {
    return std::has_single_bit(next_) || next_ % kPeriod == 0 || bytes >= kLargeBytes;
  }
  void count_call() { ++next_; }

private:
  static constexpr uint64_t kPeriod = 256;
  static constexpr uint64_t kLargeBytes = 1 << 20;

  uint64_t next_ = 1;
};

} // namespace collgpu::engine
