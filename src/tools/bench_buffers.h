// The memory that the benchmark passes to its calls.
#pragma once

#include "tools/bench_options.h"

namespace collgpu::tools {

struct BufferPair {
  Allocation receive;
  Allocation send; ///< In place, the same.

  BufferPair(const BenchOptions& options, uint64_t bytes, std::optional<Memory> memory = {})
      : receive(memory.value_or(options.receive_memory.value_or(options.memory)), bytes),
        send(options.in_place ? receive : Allocation(memory.value_or(options.memory), bytes)) {}
};

class BenchBuffers {
public:
  BenchBuffers(const BenchOptions& options, uint64_t bytes) : options_(options), bytes_(bytes) {
    constexpr size_t kInRotation = 8;
    while (pairs_.size() < (options.buffers == Buffers::rotating ? kInRotation : 1)) {
      pairs_.emplace_back(options, bytes);
    }
    if (options.by_hand) {
      pinned_.emplace(options, bytes, Memory::pinned);
    }
  }

  [[nodiscard]] const BufferPair& current() const { return pairs_[turn_ % pairs_.size()]; }
  /// What MPI gets.
  [[nodiscard]] const BufferPair& passed() const { return pinned_ ? *pinned_ : current(); }

  [[nodiscard]] size_t pairs() const { return pairs_.size(); }
  void move_on() {
    ++turn_;
    if (options_.buffers == Buffers::fresh) {
      pairs_.clear();
      pairs_.emplace_back(options_, bytes_);
    }
  }

private:
  const BenchOptions& options_;
  uint64_t bytes_;
  std::vector<BufferPair> pairs_;
  std::optional<BufferPair> pinned_;
  size_t turn_ = 0;
};

} // namespace collgpu::tools
