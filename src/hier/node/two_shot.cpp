// Each GPU of an island owns a piece of the tile. All push their inputs to the owners, who reduce
// them and push the results back. Where the inputs are mapped, owners read there instead.
// With one actor only the reduction is left: that is one-for-all.
#include "hier/algorithm.h"

namespace collgpu::hier {
namespace {

enum { kInputsPushed = 1, kAway, kResultsPushed = kAway + Job::kPhasesAway };

} // namespace

void write_two_shot(ProgramBuilder& program, const Job& job) {
  if (!job.acts()) {
    job.leave_node(program, kAway, {}, {}, {});
    return;
  }
  // Owners are positions within the island.
  const std::vector<int> island = job.island();
  const auto owners = static_cast<int>(island.size());
  const auto me =
      static_cast<int>(std::find(island.begin(), island.end(), job.actor()) - island.begin());
  const bool is_one_wave = job.reads_peers && job.network == nullptr && job.tiling.channels == 1;
  const uint64_t granule = is_one_wave                      ? kWavePieceBytes
                           : job.scratch == Buffer::packets ? kPacketGranule
                                                            : kGranule;
  const uint64_t pitch = job.tile().piece_pitch(owners, granule);
  const auto piece = [&](int owner) { return job.tile().piece(owner, owners, granule); };
  const auto inbox = [&](int owner, int from) {
    return job.slot(piece(owner), island[owner], from, pitch);
  };
  const auto result = [&](int owner, int at) {
    return job.slot(piece(owner), island[at], owners + owner, pitch);
  };
  const Operands inputs = job.served(Buffer::input);
  const Operands outputs = job.served(Buffer::output);

  // Peers are taken in rotation. On PCIe they are also taken one at a time, since a GPU receives
  // faster from one writer than from several.
  std::vector<int> peers;
  for (int i = 1; i < owners; ++i) {
    peers.push_back((me + i) % owners);
  }
  const bool one_at_a_time = job.scratch != Buffer::packets && job.gpus.uses_pcie();

  if (!job.reads_peers) {
    for (const int peer : peers) {
      if (one_at_a_time) {
        program.join();
      }
      program.move(piece(peer), inputs, Operands{inbox(peer, me)});
    }
  }
  job.exchange_within_island(program, kInputsPushed);

  Operands sources;
  for (int from = 0; from < owners; ++from) {
    if (from == me || job.reads_peers) {
      for (const int rank : job.team.served[island[from]]) {
        sources.push_back({Buffer::input, rank});
      }
    } else {
      sources.push_back(inbox(me, from));
    }
  }
  Operands away;
  for (const int peer : peers) {
    if (job.direct) {
      for (const int rank : job.team.served[island[peer]]) {
        away.push_back({Buffer::output, rank});
      }
    } else {
      away.push_back(result(me, peer));
    }
  }
  Operands at_once = one_at_a_time ? Operands{} : std::exchange(away, {});
  at_once.insert(at_once.end(), outputs.begin(), outputs.end());
  job.leave_node(program, kAway, piece(me), sources, at_once);
  for (const Operand& destination : away) {
    program.join();
    program.copy(piece(me), outputs.front(), destination);
  }
  job.exchange_within_island(program, kResultsPushed);

  if (!job.direct) {
    for (const int peer : peers) {
      program.move(piece(peer), Operands{result(peer, me)}, outputs);
    }
  }
}

} // namespace collgpu::hier
