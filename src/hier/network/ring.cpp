// Reduce-scatter, then allgather, around a ring of the nodes: the fewest bytes and the most hops.
#include "hier/algorithm.h"

namespace collgpu::hier {

void write_ring(ProgramBuilder& program, const Lane& lane) {
  const int nodes = lane.nodes();
  const auto behind = [&](int places) { return (lane.node + 2 * nodes - places) % nodes; };
  const int next = lane.peer(behind(-1));
  const int previous = lane.peer(behind(1));

  for (int hop = 0; hop < 2 * (nodes - 1); ++hop) {
    const bool reducing = hop < nodes - 1;
    const Span arriving = lane.span.piece(behind(hop + 1), nodes);
    program.receive(arriving, reducing ? lane.spare : lane.data, previous);
    program.send(lane.span.piece(behind(hop), nodes), lane.data, next);
    program.join();
    if (reducing) {
      program.reduce(arriving, {lane.spare, lane.data}, lane.data);
      program.join();
    }
  }
}

} // namespace collgpu::hier
