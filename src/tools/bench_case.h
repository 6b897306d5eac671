// One collective at one size, as the benchmark calls and checks it.
#pragma once

#include "tools/bench_buffers.h"

#include <array>

namespace collgpu::tools {

/// A block is a box of elements. An input has its blocks side by side along the last axis and an
/// output along the middle one. Without subarrays a box is a single row, so both are contiguous.
class BenchCase {
public:
  /// It takes the nearest size below `bytes` that makes whole blocks, and at least one element
  /// each.
  BenchCase(const Collective& collective, uint64_t bytes, const BenchOptions& options,
            const BenchBuffers& buffers);
  ~BenchCase();
  BenchCase(const BenchCase&) = delete;
  BenchCase& operator=(const BenchCase&) = delete;

  [[nodiscard]] const Collective& collective() const { return collective_; }
  /// The elements of the larger buffer.
  [[nodiscard]] uint64_t count() const { return block_count() * most_blocks_; }
  /// The bytes that each link must carry at best, for each byte of the buffer.
  [[nodiscard]] double bus_factor() const;

  /// Gives it fresh inputs and a poisoned output.
  void fill(Workload& workload) const;
  /// Until it is complete. `meanwhile` runs between the start and the wait.
  void call(MPI_Comm comm, const std::function<void()>& meanwhile);
  [[nodiscard]] uint64_t count_wrong(Workload& workload) const;

private:
  [[nodiscard]] uint64_t block_count() const { return uint64_t{1} * box_[0] * box_[1] * box_[2]; }
  [[nodiscard]] uint64_t bytes_of(Collective::Blocks blocks) const;
  void describe(BufferArguments& buffer, int axis);

  const Collective& collective_;
  const BenchOptions& options_;
  const BenchBuffers& buffers_;
  int rank_ = 0;
  int ranks_ = 0;
  int most_blocks_ = 1;
  std::array<int, 3> box_{};
  Arguments arguments_;
  std::map<MPI_Comm, MPI_Request> persistent_;
};

} // namespace collgpu::tools
