// What an allreduce algorithm is given, and the tables that list them. To add one, write its
// function in a file under node/ or network/, declare it here and give it a row in algorithm.cpp.
#pragma once

#include "hier/hierarchy.h"
#include "hier/program_builder.h"

#include <string>
#include <string_view>

namespace collgpu::hier {

/// A lane is a share of the tile that one rank of every node reduces across the network.
struct Lane {
  const Hierarchy& hierarchy;
  int node;
  int owner;      ///< Local rank, the same on every node.
  int variant;    ///< Which of the algorithm's programs to write.
  Span span;      ///< The lane's share.
  Operand data;   ///< Holds the node's result before, and the result of all nodes after.
  Operand spare;  ///< Room for a copy of the lane.
  Operand spare2; ///< And for another.

  [[nodiscard]] int nodes() const { return hierarchy.nodes(); }
  [[nodiscard]] int peer(int other_node) const { return hierarchy.rank_at(other_node, owner); }
};

struct NetworkAlgorithm {
  std::string_view name;
  void (*write)(ProgramBuilder&, const Lane&);
  int variants;
  /// Messages in a row on the longest path of a tile, which one rank's plan does not show.
  int (*hops)(int nodes);
};

/// One rank's view of a tile.
struct Job {
  const Hierarchy& hierarchy;
  int node;
  int me; ///< Local rank.
  const Team& team;
  const NodeGpus& gpus;
  Tiling tiling;
  Buffer scratch;                  ///< What the node's ranks exchange data through.
  bool direct;                     ///< See Actors::many_direct.
  bool reads_peers;                ///< See Actors::many_mapped.
  const NetworkAlgorithm* network; ///< Null on a single node.
  bool gpudirect;                  ///< The lanes lie in device scratch.
  int lanes;
  int variant; ///< Counts through the network's variants, then through the rings.

  [[nodiscard]] int node_size() const { return hierarchy.node_size(node); }
  [[nodiscard]] Span tile() const { return {0, tiling.tile}; }
  [[nodiscard]] Span lane_span(int lane) const { return tile().piece(lane, lanes); }
  /// After one tile in host scratch, or two in device scratch, come a lane's data and spare room.
  [[nodiscard]] Operand lane_data(int lane, int copy = 0) const {
    return Operand::holding(lane_span(lane),
                            gpudirect ? Buffer::device_scratch : Buffer::host_scratch, lane,
                            (gpudirect ? 2 : 1) * tiling.tile + copy * tile().piece_pitch(lanes));
  }
  [[nodiscard]] int actor() const { return team.actor_of[me]; }
  [[nodiscard]] bool acts() const { return team.actors[actor()] == me; }
  /// The actors, this rank's among them, that all reach each other.
  [[nodiscard]] std::vector<int> island() const;
  [[nodiscard]] const std::vector<int>& ring() const {
    return gpus.rings[variant / (network != nullptr ? network->variants : 1)];
  }
  /// The inputs or the outputs of the ranks that this rank acts for.
  [[nodiscard]] Operands served(Buffer buffer) const;
  /// Where a push into an actor's device scratch lands.
  [[nodiscard]] Operand slot(Span span, int actor_index, int slot_index, uint64_t pitch) const {
    return Operand::holding(span, scratch, team.actors[actor_index], slot_index * pitch);
  }
  /// Orders the actors' pushes before their reads. Packets carry their own flags.
  void exchange_within_island(ProgramBuilder& program, int phase) const;

  /// Reduces `piece` from `sources` into `destinations`, and on the way with the other islands and
  /// nodes, if there are any. Every rank calls it. It takes kPhasesAway phases from `phase` on.
  void leave_node(ProgramBuilder& program, int phase, Span piece, const Operands& sources,
                  const Operands& destinations) const;
  static constexpr int kPhasesAway = 2;
  /// Reduces this rank's lane across the nodes.
  void cross_network(ProgramBuilder& program) const;

  std::vector<int> island_heads; ///< The first rank of each, if the algorithm works in several.
};

/// Who launches the kernels of a node algorithm.
enum class Actors : uint8_t {
  none, ///< It runs on the host.
  one,  ///< A single rank, for a node whose ranks share one GPU.
  many,
  ring,        ///< Each reaches only its neighbours in the node's rings.
  relay,       ///< All share one time-sliced GPU, and pool their scratch.
  many_direct, ///< Each also maps every output of the node, and writes results straight there.
  many_mapped, ///< Each maps every input as well, and reads there. Nothing passes through scratch.
};

struct NodeAlgorithm {
  std::string_view name;
  void (*write)(ProgramBuilder&, const Job&);
  Actors actors;
  Buffer scratch;
  bool spans_nodes;  ///< Has a place for the network phase.
  int lanes;         ///< On a single node: kLanePerRank or a number.
  int scratch_tiles; ///< That a channel needs: kTilePerActor or a number.
};

constexpr int kLanePerRank = 0;
constexpr int kTilePerActor = 0;

std::span<const NodeAlgorithm> node_algorithms();
std::span<const NetworkAlgorithm> network_algorithms();

/// In the table's order. Rows that share a name give it once.
template <class Algorithm> std::vector<std::string> names_in(std::span<const Algorithm> table) {
  std::vector<std::string> names;
  for (const Algorithm& algorithm : table) {
    if (std::find(names.begin(), names.end(), algorithm.name) == names.end()) {
      names.emplace_back(algorithm.name);
    }
  }
  return names;
}

/// The table's own copy of `name`, or nothing.
template <class Algorithm>
std::string_view find_name(std::span<const Algorithm> table, std::string_view name) {
  const auto found =
      std::find_if(table.begin(), table.end(), [&](auto& row) { return row.name == name; });
  return found != table.end() ? found->name : std::string_view{};
}

void write_one_shot(ProgramBuilder& program, const Job& job);
void write_two_shot(ProgramBuilder& program, const Job& job);
void write_gpu_ring(ProgramBuilder& program, const Job& job);
void write_relay(ProgramBuilder& program, const Job& job);
void write_host_one_shot(ProgramBuilder& program, const Job& job);
void write_host_two_shot(ProgramBuilder& program, const Job& job);
void write_ring(ProgramBuilder& program, const Lane& lane);
void write_tree(ProgramBuilder& program, const Lane& lane);
void write_recursive_doubling(ProgramBuilder& program, const Lane& lane);

} // namespace collgpu::hier
