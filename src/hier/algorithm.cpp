#include "hier/algorithm.h"

#include <array>
#include <bit>

namespace collgpu::hier {
namespace {

int floor_log2(int value) { return static_cast<int>(std::bit_width(unsigned(value))) - 1; }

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

void Job::exchange_among_actors(ProgramBuilder& program, int phase) const {
  if (scratch == Buffer::packets) {
    program.join();
  } else {
    program.barrier(team.actors, phase);
  }
}

void Job::cross_network(ProgramBuilder& program) const {
  if (network != nullptr) {
    program.join();
    network->write(program, {hierarchy, node, me, variant, lane_span(me), lane_data(me),
                             lane_data(me, 1), lane_data(me, 2)});
  }
}

} // namespace collgpu::hier
