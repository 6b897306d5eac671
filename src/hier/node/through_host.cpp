// Algorithms in shared host memory. Users' buffers are touched by plain copies only, so each may
// be in any kind of memory, and no kernel is needed.
#include "hier/algorithm.h"

namespace collgpu::hier {
namespace {

enum Phase { kStaged = 1, kReduced };

Operands stages(const Job& job) {
  Operands operands;
  for (int rank = 0; rank < job.node_size(); ++rank) {
    operands.push_back({Buffer::host_scratch, rank});
  }
  return operands;
}

} // namespace

// Every rank reduces the whole tile.
void write_host_one_shot(ProgramBuilder& program, const Job& job) {
  const std::vector<int> everyone = first_ranks(job.node_size());
  const Operands staged = stages(job);
  const Span tile = job.tile();
  const Operand result = Operand::holding(tile, Buffer::host_scratch, job.me, tile.length);

  program.copy(tile, {Buffer::input, job.me}, staged[job.me]);
  program.barrier(everyone, kStaged);
  program.move(tile, staged, {&result, 1});
  program.join();
  program.copy(tile, result, {Buffer::output, job.me});
  if (job.tiling.rounds() > 1) {
    program.barrier(everyone, kReduced);
  }
}

// The owner of each lane reduces it, and every rank collects the lanes.
void write_host_two_shot(ProgramBuilder& program, const Job& job) {
  const std::vector<int> everyone = first_ranks(job.node_size());
  const std::vector<int> lane_owners = first_ranks(job.lanes);
  const Operands staged = stages(job);
  const bool alone = everyone.size() == 1;

  program.copy(job.tile(), {Buffer::input, job.me}, alone ? job.lane_data(0) : staged[job.me]);
  program.signal(lane_owners, kStaged);
  if (job.me < job.lanes) {
    if (!alone) {
      program.wait(everyone, kStaged);
      program.move(job.lane_span(job.me), staged, Operands{job.lane_data(job.me)});
    }
    job.cross_network(program);
    program.signal(everyone, kReduced);
  }
  program.wait(lane_owners, kReduced);
  for (const int lane : lane_owners) {
    program.copy(job.lane_span(lane), job.lane_data(lane), {Buffer::output, job.me});
  }
}

} // namespace collgpu::hier
