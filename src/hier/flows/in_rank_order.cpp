// A running total passes along the groups, and each adds its members' inputs one by one. That is
// the pipelined Scan and Exscan. The order of operations is the same wherever the ranks are, so it
// also serves reproducible reductions, whose result the last group then broadcasts.
#include "hier/flows/route.h"

namespace collgpu::hier {

void write_in_rank_order(const FlowJob& job) {
  ProgramBuilder& program = job.program;
  const bool scans = job.shape.is_scan();
  const int blocks = job.shape.most_blocks(job.hierarchy.ranks());
  const int group = job.group();
  const int last = job.groups.nodes() - 1;
  // A lane holds its piece of every block.
  const uint64_t pitch = job.tile.piece_pitch(job.lanes);
  const Span all{0, blocks * pitch};
  const Operands before = job.reserve_lanes(all.length);
  const Operands through = job.reserve_lanes(all.length);

  std::vector<Flow> in;
  std::vector<Flow> out;
  for (const int lane : first_ranks(job.lanes)) {
    const Span span = job.tile.piece(lane, job.lanes);
    for (const int block : first_ranks(blocks)) {
      const Operand total = part_of(through[lane], block * pitch, span);
      Flow flow = job.scattered(block, total, job.owner(lane));
      flow.span = span;
      const Operands earlier(group == 0 ? 0 : 1, part_of(before[lane], block * pitch, span));
      flow.sources.insert(flow.sources.begin(), earlier.begin(), earlier.end());
      in.push_back(flow);
      if (scans) {
        job.add_prefixes(in, span, earlier, job.owner(lane));
      } else if (job.shape.collective != Collective::reduce_scatter) {
        out.push_back({span, {total}, job.outputs(), job.owner(lane)});
      } else if (job.is_member(block)) {
        out.push_back({span, {total}, {job.output(block)}, job.owner(lane), flow.limit});
      }
    }
  }

  const int lane = job.lane();
  if (lane < job.lanes && group != 0) {
    program.limit({Limit::none});
    program.receive(all, before[lane], job.peer(group - 1));
  }
  const Courier::Moves put_off = job.courier.carry_in(in);
  program.limit({Limit::none});
  if (lane < job.lanes && group != last) {
    program.send(all, through[lane], job.peer(group + 1));
    program.join();
  }
  if (lane < job.lanes && !scans) {
    broadcast_lane(job, last, 2, all, through[lane]);
  }
  job.courier.carry(out, put_off);
}

} // namespace collgpu::hier
