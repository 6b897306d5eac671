// Every GPU pushes its whole tile to every other, and each reduces all of them: one exchange.
#include "hier/algorithm.h"

namespace collgpu::hier {

void write_one_shot(ProgramBuilder& program, const Job& job) {
  if (!job.acts()) {
    return;
  }
  const int actors = job.team.size();
  const int me = job.actor();
  const Span tile = job.tile();
  const uint64_t pitch = round_up(tile.length, kPacketGranule);

  // The rank's own contribution takes the same way as the others, so that every actor reduces
  // the same operands in the same order.
  Operands outboxes;
  Operands inboxes;
  for (int i = 0; i < actors; ++i) {
    outboxes.push_back(job.slot(tile, (me + 1 + i) % actors, me, pitch));
    inboxes.push_back(job.slot(tile, me, i, pitch));
  }
  program.move(tile, job.served(Buffer::input), outboxes);
  job.exchange_within_island(program, 1);
  program.move(tile, inboxes, job.served(Buffer::output));
  if (job.tiling.rounds() > 1) {
    job.exchange_within_island(program, 2);
  }
}

} // namespace collgpu::hier
