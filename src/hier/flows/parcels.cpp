// Allgather and Reduce_scatter between nodes. A node's blocks are dealt to the lanes, and those in
// one lane make its *parcel*. A lane holds a parcel for every node, its own first. Allgather fills
// them in by a series of swaps, and Reduce_scatter is the same series run backwards.
#include "hier/flows/route.h"

namespace collgpu::hier {
namespace {

/// In an allgather: `count` parcels from `sent` on go to the node `distance` behind, and those from
/// `sent + distance` on come from the node that far ahead.
struct Swap {
  int distance;
  int sent;
  int count;
};

class Parcels {
public:
  /// If `padded`, a swap is one message whatever the blocks' lengths. Otherwise each block is one.
  Parcels(const FlowJob& job, bool padded)
      : job_(job), padded_(padded), nodes_(job.groups.nodes()),
        slots_(static_cast<int>(divide_up(job.groups.largest_node_size(), job.lanes))),
        rooms_(job.reserve_lanes(bytes(nodes_))) {}

  void write(std::vector<Swap> swaps) const {
    const bool reduces = job_.shape.reduces();
    std::vector<Flow> in;
    std::vector<Flow> out;
    for (const int block : first_ranks(job_.hierarchy.ranks())) {
      const Operand slot = slot_of(block);
      (reduces ? in : out)
          .push_back(reduces ? job_.scattered(block, slot, slot.owner)
                             : job_.gathered(block, slot, slot.owner));
      if (job_.is_member(block) && reduces) {
        out.push_back({job_.tile, {slot}, {job_.output(block)}, slot.owner, in.back().limit});
      } else if (job_.is_member(block)) {
        in.push_back({job_.tile, {job_.input(block)}, {slot}, job_.local(block)});
      }
    }
    const Operands spares = job_.reserve_lanes(reduces ? bytes(padded_ ? nodes_ / 2 : 1) : 0);

    job_.courier.carry(in);
    if (reduces) {
      std::reverse(swaps.begin(), swaps.end());
    }
    for (size_t i = 0; job_.lane() < job_.lanes && i < swaps.size(); ++i) {
      if (reduces) {
        reduce(swaps[i], spares[job_.lane()]);
      } else {
        gather(swaps[i]);
      }
    }
    job_.courier.carry(out);
  }

private:
  [[nodiscard]] uint64_t bytes(int parcels) const { return job_.tile.length * slots_ * parcels; }
  [[nodiscard]] int node_ahead(int by) const { return (job_.group() + nodes_ + by) % nodes_; }

  [[nodiscard]] Operand slot_of(int block) const {
    const int parcel = (job_.groups.node_of(block) - job_.group() + nodes_) % nodes_;
    const int index = job_.groups.local_rank_of(block);
    return part_of(rooms_[index % job_.lanes],
                   bytes(parcel) + index / job_.lanes * job_.tile.length);
  }

  /// Calls `step(span, data, offset from the first parcel)` for each message in some parcels.
  template <class Write> void for_messages(int first, int count, Write step) const {
    const Operand start = part_of(rooms_[job_.lane()], bytes(first));
    if (padded_) {
      job_.program.limit({Limit::none});
      step(Span{0, bytes(count)}, start, 0);
      return;
    }
    const int node = node_ahead(first);
    for (int index = job_.lane(); index < job_.groups.node_size(node); index += job_.lanes) {
      const int block = job_.groups.rank_at(node, index);
      const Operand slot = slot_of(block);
      job_.program.limit({Limit::block, job_.shape.reduces() ? job_.input(job_.rank, block)
                                                             : job_.output(job_.rank, block)});
      step(job_.tile, slot, slot.origin - start.origin);
    }
  }

  void gather(Swap swap) const {
    for_messages(swap.sent + swap.distance, swap.count, [&](Span span, Operand data, uint64_t) {
      job_.program.receive(span, data, job_.peer(node_ahead(swap.distance)));
    });
    for_messages(swap.sent, swap.count, [&](Span span, Operand data, uint64_t) {
      job_.program.send(span, data, job_.peer(node_ahead(-swap.distance)));
    });
    job_.program.join();
  }

  void reduce(Swap swap, Operand spare) const {
    for_messages(swap.sent, swap.count, [&](Span span, Operand, uint64_t offset) {
      job_.program.receive(span, part_of(spare, offset), job_.peer(node_ahead(-swap.distance)));
    });
    for_messages(swap.sent + swap.distance, swap.count, [&](Span span, Operand data, uint64_t) {
      job_.program.send(span, data, job_.peer(node_ahead(swap.distance)));
    });
    job_.program.join();
    for_messages(swap.sent, swap.count, [&](Span span, Operand data, uint64_t offset) {
      job_.program.reduce(span, {part_of(spare, offset), data}, data);
    });
    job_.program.join();
  }

  const FlowJob& job_;
  bool padded_;
  int nodes_;
  int slots_; ///< In a parcel.
  Operands rooms_;
};

} // namespace

// Bruck's algorithm, which takes any number of nodes.
void write_parcel_doubling(const FlowJob& job) {
  std::vector<Swap> swaps;
  for (int distance = 1; distance < job.groups.nodes(); distance *= 2) {
    swaps.push_back({distance, 0, std::min(distance, job.groups.nodes() - distance)});
  }
  Parcels(job, true).write(swaps);
}

void write_parcel_ring(const FlowJob& job) {
  std::vector<Swap> swaps;
  for (const int hop : first_ranks(job.groups.nodes() - 1)) {
    swaps.push_back({1, hop, 1});
  }
  Parcels(job, false).write(swaps);
}

} // namespace collgpu::hier
