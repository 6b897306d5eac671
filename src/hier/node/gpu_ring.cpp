// Reduce-scatter, then allgather, around a ring of the node's GPUs. It needs only the ring's links,
// so it suits a partial mesh, where tiles take several rings in turn, and PCIe.
#include "hier/algorithm.h"

#include <array>

namespace collgpu::hier {

void write_gpu_ring(ProgramBuilder& program, const Job& job) {
  const int actors = job.team.size();
  const int network_phase = actors; // Those before and after it belong to the hops.
  if (!job.acts()) {
    job.leave_node(program, network_phase, {}, {}, {});
    return;
  }
  const std::vector<int>& ring = job.ring();
  const auto position =
      static_cast<int>(std::find(ring.begin(), ring.end(), job.actor()) - ring.begin());
  const auto behind = [&](int places) { return ring[(position + 2 * actors - places) % actors]; };
  const int me = job.actor();
  const int next = behind(-1);
  const uint64_t pitch = job.tile().piece_pitch(actors);
  // Each hop has a slot of its own. What arrives by the last hop that reduces is the rank's own
  // piece.
  const auto piece = [&](int hop) { return job.tile().piece(behind(hop + 1), actors); };
  const auto outbox = [&](int hop) { return job.slot(piece(hop), next, hop, pitch); };
  const auto inbox = [&](int hop) { return job.slot(piece(hop), me, hop - 1, pitch); };

  const int last = 2 * (actors - 1);
  for (int hop = 0; hop <= last; ++hop) {
    Operands sources = hop <= actors - 1 ? job.served(Buffer::input) : Operands{};
    Operands destinations = hop >= actors - 1 ? job.served(Buffer::output) : Operands{};
    if (hop > 0) {
      sources.insert(sources.begin(), inbox(hop));
    }
    if (hop < last) {
      destinations.insert(destinations.begin(), outbox(hop));
    }
    if (hop == actors - 1) {
      job.leave_node(program, network_phase, piece(hop), sources, destinations);
    } else {
      program.move(piece(hop), sources, destinations);
    }
    if (hop < last) {
      const int phase = hop < actors - 1 ? hop + 1 : hop + 1 + Job::kPhasesAway;
      program.signal(std::array{job.team.actors[next]}, phase);
      program.wait(std::array{job.team.actors[behind(1)]}, phase);
    }
  }
}

} // namespace collgpu::hier
