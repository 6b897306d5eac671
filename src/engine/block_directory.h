// Where the blocks of all the ranks are, on a communicator within one node.
#pragma once

#include "engine/check_in.h"

namespace collgpu::engine {

class BlockDirectory {
public:
  struct Entry {
    uint64_t offset; ///< Of position zero, from the side's lowest byte.
    uint64_t bytes;
  };

  /// Whether a peer could reach all the side's blocks, in runs of at least that length.
  static bool can_describe(const Side& side, uint64_t least_run);

  /// Collective. Throws if a block is longer than its place at the receiver.
  void exchange(const Call& call, bool in_place, ControlBlock& control, const Waiter& waiter);
  /// Collective, after that. Adds the blocks' gaps, which all ranks must be able to describe.
  void exchange_nests(const Call& call, ControlBlock& control, const Waiter& waiter);
  void forget_nests() { nests_.clear(); }
  void clear() {
    entries_.clear();
    forget_nests();
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] bool has_nests() const { return !nests_.empty(); }
  [[nodiscard]] const Entry& at(hier::Buffer buffer, int rank, int block) const {
    return entries_[index(buffer, rank, block)];
  }
  /// For a side whose lowest byte is at that address in this process.
  [[nodiscard]] kernels::Strided locate(const hier::Operand& block, uint64_t lowest) const;
  /// The bytes from the side's lowest that its blocks reach.
  [[nodiscard]] uint64_t span(hier::Buffer buffer, int rank) const;

private:
  [[nodiscard]] size_t index(hier::Buffer buffer, int rank, int block) const {
    return (2 * rank + (buffer == hier::Buffer::input ? 0 : 1)) * ranks_ + block;
  }
  /// A value for each of this rank's blocks that has data.
  template <class T, class Describe>
  std::vector<T> row_of(const Call& call, Describe describe) const;

  std::vector<Entry> entries_;
  std::vector<kernels::Nest> nests_;
  size_t ranks_ = 0;
};

} // namespace collgpu::engine
