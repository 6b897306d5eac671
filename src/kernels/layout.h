// Where a datatype puts its data.
#pragma once

#include "kernels/pack.h"

#include <algorithm>
#include <span>
#include <vector>

namespace collgpu::kernels {

/// Data whose innermost repetition is one run, as in vectors and subarrays. With a nest of no depth
/// they are contiguous. Unlike a Layout, it is short enough to tell a peer.
struct Strided {
  Nest nest{};
  uint64_t address = 0; ///< Of position zero.

  /// The offsets of the lowest of that many bytes, and of the end of the highest. Throws if the
  /// nest is malformed.
  [[nodiscard]] std::pair<int64_t, int64_t> reach(uint64_t bytes) const;
};

/// Copies a range of positions.
Pack pack_between(const Strided& from, const Strided& to, uint64_t first, uint64_t bytes);

/// Any number of elements of one type. Vectors and subarrays come down to a few repeats of one run.
class Layout {
public:
  /// Takes the runs of one element, in the type's order.
  class Builder {
  public:
    void add_run(int64_t offset, uint64_t bytes);
    /// Elements lie `extent` apart. There must be some data.
    Layout finish(int64_t extent) &&;

  private:
    std::vector<Run> runs_;
    uint64_t bytes_ = 0;
  };

  /// Calls `visit(offset, position, length)` for each contiguous piece of a range of positions.
  template <class Visit> void for_runs(uint64_t first, uint64_t bytes, Visit visit) const {
    for (uint64_t done = 0; done < bytes;) {
      uint64_t position = first + done;
      const int64_t start = nest_.enter(position);
      for (size_t run = run_at(position); run < runs_.size() && done < bytes; ++run) {
        const uint64_t length = std::min(end_of(run) - position, bytes - done);
        visit(start + runs_[run].offset + static_cast<int64_t>(position - runs_[run].position),
              first + done, length);
        position += length;
        done += length;
      }
    }
  }

  static constexpr size_t kRunsPerLaunch = 16384;
  /// Completes `pack` from its addresses and range, and gives the runs that the kernel needs. If
  /// those are too many for one launch, it shortens the range.
  std::span<const Run> prepare(Pack& pack) const;

  /// For a layout of one run, with offsets that count from `address`.
  [[nodiscard]] Strided at(uint64_t address) const { return {nest_, address + runs_[0].offset}; }
  [[nodiscard]] uint64_t first_run_bytes() const { return end_of(0); }

  /// Of the innermost repetition.
  [[nodiscard]] size_t runs() const { return runs_.size(); }

private:
  [[nodiscard]] size_t run_at(uint64_t position) const;
  [[nodiscard]] uint64_t end_of(size_t run) const {
    return run + 1 < runs_.size() ? runs_[run + 1].position : nest_.repeats[nest_.depth - 1].bytes;
  }
  [[nodiscard]] bool has_period(size_t period) const;
  bool fold();

  Nest nest_{};
  std::vector<Run> runs_;
  uint64_t alignment_bits_ = 0;
};

} // namespace collgpu::kernels
