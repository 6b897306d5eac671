// Gather, Scatter and Alltoall between nodes, with every rank sending its own blocks. In rotation k
// a rank is paired with k minus its rank. So it has one writer at a time, and in place, a block
// leaves in the same rotation as the one that replaces it arrives.
#include "hier/flows/route.h"

namespace collgpu::hier {

void write_pairwise(const FlowJob& job) {
  ProgramBuilder& program = job.program;
  const int ranks = job.hierarchy.ranks();
  const int me = job.local(job.rank);
  Operand room{};
  for (const int local_rank : first_ranks(job.group_size())) {
    const Operand reserved = job.courier.reserve(job.lane_buffer, local_rank,
                                                 {0, job.tile.length * 2 * kPairwiseWindow});
    room = local_rank == me ? reserved : room;
  }

  // Calls `step(from, to, peer)` with the copy of each block in the window from rotation `first` on
  // that leaves, or that arrives.
  const auto for_blocks = [&](int first, bool leaving, auto step) {
    for (int k = first; k < std::min(ranks, first + kPairwiseWindow); ++k) {
      const int peer = (k - job.rank + ranks) % ranks;
      if (!job.is_member(peer) &&
          (leaving ? job.shape.links(job.rank, peer) : job.shape.links(peer, job.rank))) {
        const Operand block = leaving ? job.input(job.rank, job.shape.block_for(peer))
                                      : job.output(job.rank, job.shape.block_from(peer));
        const Operand slot = part_of(room, job.tile.length * (2 * (k - first) + (leaving ? 1 : 0)));
        program.limit({Limit::block, block});
        step(leaving ? block : slot, leaving ? slot : block, peer);
      }
    }
  };
  const auto copy = [&](Operand from, Operand to, int) { program.copy(job.tile, from, to); };

  // The first copies and the last go with the blocks that stay in the node.
  std::vector<Flow> flows = job.personal_flows();
  const auto add_flow = [&](Operand from, Operand to, int) {
    flows.push_back({job.tile, {from}, {to}, me});
  };
  for_blocks(0, true, add_flow);
  const Courier::Moves put_off = job.courier.carry_in(std::exchange(flows, {}));
  for (int first = 0; first < ranks; first += kPairwiseWindow) {
    for_blocks(first, false,
               [&](Operand slot, Operand, int peer) { program.receive(job.tile, slot, peer); });
    for_blocks(first, true,
               [&](Operand, Operand slot, int peer) { program.send(job.tile, slot, peer); });
    program.join();
    if (const int next = first + kPairwiseWindow; next < ranks) {
      for_blocks(first, false, copy);
      for_blocks(next, true, copy);
      program.join();
    } else {
      for_blocks(first, false, add_flow);
    }
  }
  job.courier.carry(flows, put_off);
}

} // namespace collgpu::hier
