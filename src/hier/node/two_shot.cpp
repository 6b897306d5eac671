// Each GPU owns a piece of the tile. All push their inputs to the owners, who reduce them and push
// the results back. With a single actor nothing is left but the reduction: that is one-for-all.
#include "hier/algorithm.h"

namespace collgpu::hier {
namespace {

enum Phase { kInputsPushed = 1, kLanesFilled, kLanesReduced, kResultsPushed };

/// Hands `piece`, reduced from `sources`, to the lanes it lies in, and fetches it back once they
/// have crossed the network.
void reduce_across_nodes(ProgramBuilder& program, const Job& job, Span piece,
                         const Operands& sources, const Operands& destinations) {
  const std::vector<int> lane_owners = first_ranks(job.lanes);
  if (job.acts()) {
    for (const int lane : lane_owners) {
      program.move(piece.overlap(job.lane_span(lane)), sources, Operands{job.lane_data(lane)});
    }
    program.signal(lane_owners, kLanesFilled);
  }
  if (job.me < job.lanes) {
    program.wait(job.team.actors, kLanesFilled);
    job.cross_network(program);
    program.signal(job.team.actors, kLanesReduced);
  }
  if (job.acts()) {
    program.wait(lane_owners, kLanesReduced);
    for (const int lane : lane_owners) {
      program.move(piece.overlap(job.lane_span(lane)), Operands{job.lane_data(lane)}, destinations);
    }
  }
}

} // namespace

void write_two_shot(ProgramBuilder& program, const Job& job) {
  if (!job.acts()) {
    if (job.network != nullptr) {
      reduce_across_nodes(program, job, {}, {}, {});
    }
    return;
  }
  const int actors = job.team.size();
  const int me = job.actor();
  const uint64_t granule = job.scratch == Buffer::packets ? kPacketGranule : kGranule;
  const uint64_t pitch = job.tile().piece_pitch(actors, granule);
  const auto piece = [&](int owner) { return job.tile().piece(owner, actors, granule); };
  const auto inbox = [&](int owner, int from) {
    return job.slot(piece(owner), owner, from, pitch);
  };
  const auto result = [&](int owner, int at) {
    return job.slot(piece(owner), at, actors + owner, pitch);
  };
  const Operands inputs = job.served(Buffer::input);
  const Operands outputs = job.served(Buffer::output);

  // Peers are taken in rotation, so that they do not all start on the same GPU.
  std::vector<int> peers;
  for (int i = 1; i < actors; ++i) {
    peers.push_back((me + i) % actors);
  }

  for (const int peer : peers) {
    program.move(piece(peer), inputs, Operands{inbox(peer, me)});
  }
  job.exchange_among_actors(program, kInputsPushed);

  Operands sources;
  for (int from = 0; from < actors; ++from) {
    if (from == me) {
      sources.insert(sources.end(), inputs.begin(), inputs.end());
    } else {
      sources.push_back(inbox(me, from));
    }
  }
  Operands destinations;
  for (const int peer : peers) {
    if (job.direct) {
      for (const int rank : job.team.served[peer]) {
        destinations.push_back({Buffer::output, rank});
      }
    } else {
      destinations.push_back(result(me, peer));
    }
  }
  destinations.insert(destinations.end(), outputs.begin(), outputs.end());
  if (job.network == nullptr) {
    program.move(piece(me), sources, destinations);
  } else {
    reduce_across_nodes(program, job, piece(me), sources, destinations);
  }
  job.exchange_among_actors(program, kResultsPushed);
  if (job.direct) {
    return;
  }

  for (const int peer : peers) {
    program.move(piece(peer), Operands{result(peer, me)}, outputs);
  }
}

} // namespace collgpu::hier
