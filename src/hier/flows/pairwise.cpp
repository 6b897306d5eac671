// Gather, Scatter and Alltoall between nodes, with every rank sending its own blocks. In rotation k
// a rank is paired with k minus its rank. So it has one writer at a time, and in place, a block
// leaves in the same rotation as the one that replaces it arrives.
#include "hier/flows/route.h"

namespace collgpu::hier {

void write_pairwise(const FlowJob& job) {
  ProgramBuilder& program = job.program;
  const int ranks = job.hierarchy.ranks();
  job.courier.carry(job.personal_flows());

  Operand room{};
  for (const int local_rank : first_ranks(job.group_size())) {
    const Operand reserved = job.courier.reserve(job.lane_buffer, local_rank,
                                                 {0, job.tile.length * 2 * kPairwiseWindow});
    room = local_rank == job.local(job.rank) ? reserved : room;
  }

  for (int first = 0; first < ranks; first += kPairwiseWindow) {
    // Calls `step(block, slot, peer)` for each block of the window that leaves, or that arrives.
    const auto for_blocks = [&](bool leaving, auto step) {
      for (int k = first; k < std::min(ranks, first + kPairwiseWindow); ++k) {
        const int peer = (k - job.rank + ranks) % ranks;
        if (!job.is_member(peer) &&
            (leaving ? job.shape.links(job.rank, peer) : job.shape.links(peer, job.rank))) {
          const Operand block = leaving ? job.input(job.rank, job.shape.block_for(peer))
                                        : job.output(job.rank, job.shape.block_from(peer));
          program.limit({Limit::block, block});
          step(block, part_of(room, job.tile.length * (2 * (k - first) + (leaving ? 1 : 0))), peer);
        }
      }
    };
    for_blocks(true,
               [&](Operand block, Operand slot, int) { program.copy(job.tile, block, slot); });
    program.join();
    for_blocks(false,
               [&](Operand, Operand slot, int peer) { program.receive(job.tile, slot, peer); });
    for_blocks(true, [&](Operand, Operand slot, int peer) { program.send(job.tile, slot, peer); });
    program.join();
    for_blocks(false,
               [&](Operand block, Operand slot, int) { program.copy(job.tile, slot, block); });
  }
}

} // namespace collgpu::hier
