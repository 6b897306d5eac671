// What a collective must do, said block by block.
#pragma once

#include "hier/shape.h"

#include <functional>

namespace collgpu::test {

struct CallModel {
  hier::Shape shape{}; ///< With no bytes, those of the plans' tiling.
  bool in_place = false;
  bool packs = false;
  bool rank_order = false; ///< The contributions must be combined one by one from the first.
  /// Of the block from one rank to another, or of one rank's share if both are the same. Without
  /// it, all have the shape's length.
  std::function<uint64_t(int, int)> length{};
};

/// The blocks of all the ranks' buffers, laid side by side.
class ModelledBlocks {
public:
  using Buffer = hier::Buffer;
  using Collective = hier::Collective;

  /// The rank, and the number of the block in its input.
  using Origin = std::pair<int, int>;

  ModelledBlocks(CallModel model, int ranks) : model_(std::move(model)), ranks_(ranks) {}

  [[nodiscard]] int count(int rank, Buffer buffer) const {
    return model_.shape.blocks(buffer, rank, ranks_);
  }

  [[nodiscard]] uint64_t bytes(int rank, Buffer buffer, int block) const {
    if (!model_.length) {
      return model_.shape.bytes;
    }
    const bool has_many = count(rank, buffer) > 1;
    if (!model_.shape.is_personal()) {
      return model_.length(has_many ? block : rank, has_many ? block : rank);
    }
    const int other = has_many ? block : model_.shape.root;
    return buffer == Buffer::input ? model_.length(rank, other) : model_.length(other, rank);
  }

  /// The buffer that holds a block, which in place is the output, and where in it.
  [[nodiscard]] std::pair<Buffer, uint64_t> place(int rank, Buffer buffer, int block) const {
    const bool shares = buffer == Buffer::input && model_.in_place &&
                        model_.shape.collective != Collective::scatter;
    if (shares && count(rank, Buffer::output) > count(rank, Buffer::input)) {
      return place(rank, Buffer::output, rank);
    }
    uint64_t offset = 0;
    for (int before = 0; before < block; ++before) {
      offset += bytes(rank, buffer, before);
    }
    return {shares ? Buffer::output : buffer, offset};
  }

  /// What a block of an output is made of, in order. Nothing if it is to be left alone.
  [[nodiscard]] std::vector<Origin> origins(int rank, int block) const {
    const int root = model_.shape.root;
    switch (model_.shape.collective) {
    case Collective::reduce_scatter:
      return below(ranks_, rank);
    case Collective::scan:
      return below(rank + 1, 0);
    case Collective::exscan:
      return below(rank, 0);
    case Collective::bcast:
      return {{root, 0}};
    case Collective::allgather:
    case Collective::gather:
      return {{block, 0}};
    case Collective::scatter:
      return model_.in_place && rank == root ? below(0, 0) : std::vector<Origin>{{root, rank}};
    case Collective::alltoall:
      return {{block, rank}};
    default:
      return below(ranks_, 0);
    }
  }

private:
  static std::vector<Origin> below(int end, int block) {
    std::vector<Origin> found(end, {0, block});
    for (int rank = 0; rank < end; ++rank) {
      found[rank].first = rank;
    }
    return found;
  }

  CallModel model_;
  int ranks_;
};

} // namespace collgpu::test
