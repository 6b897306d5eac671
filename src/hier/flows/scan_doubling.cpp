// Scan and Exscan of short messages. Groups pass running totals on at doubling distances, until
// each has the total of all those before it.
#include "hier/flows/route.h"

namespace collgpu::hier {

void write_scan_doubling(const FlowJob& job) {
  ProgramBuilder& program = job.program;
  const uint64_t pitch = job.tile.piece_pitch(job.lanes);
  const Operands rooms = job.reserve_lanes(3 * pitch);
  enum Part { kThroughThisGroup, kBeforeThisGroup, kArriving };
  const auto span = [&](int lane) { return job.tile.piece(lane, job.lanes); };
  const auto part = [&](int lane, Part which) {
    return part_of(rooms[lane], which * pitch, span(lane));
  };
  const int group = job.group();

  std::vector<Flow> in;
  std::vector<Flow> out;
  for (const int lane : first_ranks(job.lanes)) {
    in.push_back({span(lane), job.inputs(), {part(lane, kThroughThisGroup)}, job.owner(lane)});
    job.add_prefixes(out, span(lane),
                     group == 0 ? Operands{} : Operands{part(lane, kBeforeThisGroup)},
                     job.owner(lane));
  }

  job.courier.carry(in);
  const int lane = job.lane();
  for (int distance = 1; lane < job.lanes && distance < job.groups.nodes(); distance *= 2) {
    const Operand through = part(lane, kThroughThisGroup);
    const Operand before = part(lane, kBeforeThisGroup);
    const Operand arriving = distance == 1 ? before : part(lane, kArriving);
    if (group + distance < job.groups.nodes()) {
      program.send(span(lane), through, job.peer(group + distance));
    }
    if (group >= distance) {
      program.receive(span(lane), arriving, job.peer(group - distance));
      program.join();
      program.reduce(span(lane), {arriving, through}, through);
      if (distance != 1) {
        program.reduce(span(lane), {arriving, before}, before);
      }
    }
    program.join();
  }
  job.courier.carry(out);
}

} // namespace collgpu::hier
