#include "hier/algorithm.h"

#include <array>
#include <bit>

namespace collgpu::hier {
namespace {

// Where the model sees no difference, the earlier row wins.
// clang-format off
constexpr auto kNodeAlgorithms = std::to_array<NodeAlgorithm>({
  // name, steps, actors, scratch, spans nodes, lanes, scratch in tiles
  {"one_for_all", write_two_shot,      Actors::one,         Buffer::host_scratch,   true,  1, 1},
  {"one_shot",    write_one_shot,      Actors::many,        Buffer::packets,        false, 1, kTilePerActor},
  {"one_shot",    write_one_shot,      Actors::many,        Buffer::device_scratch, false, 1, kTilePerActor},
  {"two_shot",    write_two_shot,      Actors::many,        Buffer::packets,        false, 1, 2},
  {"two_shot",    write_two_shot,      Actors::many,        Buffer::device_scratch, true,  1, 2},
  {"two_shot",    write_two_shot,      Actors::many_direct, Buffer::device_scratch, true,  1, 2},
  {"two_shot",    write_two_shot,      Actors::many_mapped, Buffer::device_scratch, true,  1, 2},
  {"gpu_ring",    write_gpu_ring,      Actors::ring,        Buffer::device_scratch, true,  1, 2},
  {"relay",       write_relay,         Actors::relay,       Buffer::device_scratch, false, 1, 1},
  {"one_shot",    write_host_one_shot, Actors::none,        Buffer::host_scratch,   false, 1, 2},
  {"two_shot",    write_host_two_shot, Actors::none,        Buffer::host_scratch,   true,  kLanePerRank, 2},
  {"one_for_all", write_host_two_shot, Actors::none,        Buffer::host_scratch,   false, 1, 2},
});

constexpr auto kNetworkAlgorithms = std::to_array<NetworkAlgorithm>({
  {"recursive_doubling", write_recursive_doubling, 1,
   [](int nodes) { return floor_log2(nodes) + (std::has_single_bit(unsigned(nodes)) ? 0 : 2); }},
  {"tree", write_tree, 2, [](int nodes) { return 2 * floor_log2(nodes); }},
  {"ring", write_ring, 1, [](int nodes) { return 2 * (nodes - 1); }},
});
// clang-format on

} // namespace

std::span<const NodeAlgorithm> node_algorithms() { return kNodeAlgorithms; }
std::span<const NetworkAlgorithm> network_algorithms() { return kNetworkAlgorithms; }

Operands Job::served(Buffer buffer) const {
  Operands operands;
  for (const int rank : team.served[actor()]) {
    operands.push_back({buffer, rank});
  }
  return operands;
}

std::vector<int> Job::island() const {
  std::vector<int> mates = first_ranks(team.size());
  if (!island_heads.empty()) {
    std::erase_if(
        mates, [&](int mate) { return gpus.island_of[team.actors[mate]] != gpus.island_of[me]; });
  }
  return mates;
}

void Job::exchange_within_island(ProgramBuilder& program, int phase) const {
  std::vector<int> ranks;
  if (scratch != Buffer::packets) {
    for (const int mate : island()) {
      ranks.push_back(team.actors[mate]);
    }
  }
  program.barrier(ranks, phase);
}

void Job::leave_node(ProgramBuilder& program, int phase, Span piece, const Operands& sources,
                     const Operands& destinations) const {
  if (network == nullptr && island_heads.empty()) {
    program.move(piece, sources, destinations);
    return;
  }
  // With GPUDirect an actor's piece is its lane, so it waits for nobody.
  const std::vector<int> owners = gpudirect ? std::vector{me} : first_ranks(lanes);
  const std::vector<int> actors = gpudirect ? std::vector{me} : team.actors;
  // Each island leaves its sum in the host scratch of its first rank.
  Operands stages;
  for (const int head : island_heads) {
    stages.push_back({Buffer::host_scratch, head});
  }

  if (acts()) {
    for (const int lane : owners) {
      program.move(piece.overlap(lane_span(lane)), sources,
                   Operands{stages.empty() ? lane_data(lane) : stages[gpus.island_of[me]]});
    }
    program.signal(owners, phase);
  }
  if (me < lanes) {
    program.wait(actors, phase);
    if (!stages.empty()) {
      program.move(lane_span(me), stages, Operands{lane_data(me)});
    }
    cross_network(program);
    program.signal(actors, phase + 1);
  }
  if (acts()) {
    program.wait(owners, phase + 1);
    for (const int lane : owners) {
      program.move(piece.overlap(lane_span(lane)), Operands{lane_data(lane)}, destinations);
    }
  }
}

void Job::cross_network(ProgramBuilder& program) const {
  if (network != nullptr) {
    program.join();
    network->write(program, {hierarchy, node, me, variant % network->variants, lane_span(me),
                             lane_data(me), lane_data(me, 1), lane_data(me, 2)});
  }
}

} // namespace collgpu::hier
