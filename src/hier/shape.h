// What a call asks for, apart from where its data are.
#pragma once

#include "hier/plan.h"

namespace collgpu::hier {

enum class Collective : uint8_t {
  allreduce,
  reduce,
  reduce_scatter,
  scan,
  exscan,
  reduce_local,
  bcast,
  allgather,
  gather,
  scatter,
  alltoall,
};

/// A user's buffer has one *block*, one for each rank of the communicator, or none. The v and w
/// forms of a collective differ from it only in the blocks' lengths and places.
struct Shape {
  Collective collective = Collective::allreduce;
  int root = 0;
  uint64_t bytes = 0; ///< Of the longest block.
  /// Only its two ends know a block's length, so `bytes` may differ between nodes.
  bool ragged = false;
  /// In place, some rank's share of a reduce_scatter would run over into the second block.
  bool outgrows_first_block = false;

  auto operator<=>(const Shape&) const = default;

  [[nodiscard]] bool reduces() const { return collective <= Collective::reduce_local; }
  /// A long Bcast does, since every rank can then pass on a piece in one step. Other copies go
  /// straight from their sources.
  [[nodiscard]] bool gains_from_reading_peers() const {
    static_assert(std::has_single_bit(kMappedCallBytes), "no size class may straddle it");
    return reduces() || (collective == Collective::bcast && bytes > kMappedCallBytes);
  }
  [[nodiscard]] bool is_scan() const {
    return collective == Collective::scan || collective == Collective::exscan;
  }
  [[nodiscard]] bool has_root() const {
    return collective == Collective::reduce || collective == Collective::bcast ||
           collective == Collective::gather || collective == Collective::scatter;
  }
  /// Each block goes from one rank to one rank.
  [[nodiscard]] bool is_personal() const { return collective >= Collective::gather; }
  /// For those: whether there is a block between two ranks, and its number at either end.
  [[nodiscard]] bool links(int from, int to) const {
    return collective == Collective::alltoall ||
           (collective == Collective::gather ? to : from) == root;
  }
  [[nodiscard]] int block_for(int to) const { return collective == Collective::gather ? 0 : to; }
  [[nodiscard]] int block_from(int from) const {
    return collective == Collective::scatter ? 0 : from;
  }

  [[nodiscard]] int blocks(Buffer buffer, int rank, int ranks) const {
    const bool input = buffer == Buffer::input;
    const int at_root = rank == root ? 1 : 0;
    switch (collective) {
    case Collective::reduce:
      return input ? 1 : at_root;
    case Collective::reduce_scatter:
      return input ? ranks : 1;
    case Collective::exscan:
      return input || rank != 0 ? 1 : 0;
    case Collective::bcast:
      return input ? at_root : 1 - at_root;
    case Collective::allgather:
      return input ? 1 : ranks;
    case Collective::gather:
      return input ? 1 : at_root * ranks;
    case Collective::scatter:
      return input ? at_root * ranks : 1;
    case Collective::alltoall:
      return ranks;
    default:
      return 1;
    }
  }
  [[nodiscard]] int most_blocks(int ranks) const {
    return std::max(blocks(Buffer::input, root, ranks), blocks(Buffer::output, root, ranks));
  }
  /// A bound on the size of any rank's larger buffer.
  [[nodiscard]] uint64_t volume(int ranks) const { return bytes * most_blocks(ranks); }

  /// In place, these write a block's place before others have read it, unless the plan sees to it.
  [[nodiscard]] bool overwrites_inputs() const {
    return is_scan() || collective == Collective::reduce_scatter ||
           collective == Collective::alltoall;
  }
};

} // namespace collgpu::hier
