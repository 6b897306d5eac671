// The collectives other than allreduce are written as flows within a node, and a route between
// nodes. To add a route, write its function in a file here, declare it below and give it a row in
// route.cpp.
#pragma once

#include "hier/flows/courier.h"
#include "hier/shape.h"

#include <string_view>

namespace collgpu::hier {

/// One rank's view of a tile. A *group* is a node or, for routes that follow the order of the
/// ranks, a run of consecutive ranks on one. Lane l of a group belongs to its member l.
struct FlowJob {
  ProgramBuilder& program;
  Courier& courier;
  const Hierarchy& hierarchy;
  const Hierarchy& groups;
  const Team& team;
  Shape shape;
  bool in_place;
  int rank;
  Span tile;
  int lanes;
  Buffer lane_buffer; ///< Where messages are sent from and received into.

  [[nodiscard]] int group() const { return groups.node_of(rank); }
  [[nodiscard]] int group_size() const { return groups.node_size(group()); }
  [[nodiscard]] int member(int index) const { return groups.rank_at(group(), index); }
  [[nodiscard]] bool is_member(int other) const { return groups.node_of(other) == group(); }
  [[nodiscard]] int local(int other) const { return hierarchy.local_rank_of(other); }

  [[nodiscard]] Operand input(int of, int block = 0) const {
    return {Buffer::input, local(of), 0, block};
  }
  [[nodiscard]] Operand output(int of, int block = 0) const {
    return {Buffer::output, local(of), 0, block};
  }
  /// Of the members in their order.
  [[nodiscard]] Operands inputs(int block = 0) const;
  /// Of the members that have one, but for `except`.
  [[nodiscard]] Operands outputs(int block = 0, int except = -1) const;

  /// This rank's lane, which exists if it is below `lanes`.
  [[nodiscard]] int lane() const { return groups.local_rank_of(rank); }
  [[nodiscard]] int owner(int lane) const { return local(member(lane)); }
  /// The owner of the same lane in another group.
  [[nodiscard]] int peer(int other_group) const { return groups.rank_at(other_group, lane()); }
  /// Room for `bytes` in every lane.
  [[nodiscard]] Operands reserve_lanes(uint64_t bytes) const;

  /// The flow of one rank's block to the members' outputs, in an allgather.
  [[nodiscard]] Flow gathered(int block, Operand source, int hub) const;
  /// The flow of the members' inputs for one rank's share, in a reduce_scatter.
  [[nodiscard]] Flow scattered(int block, Operand destination, int hub) const;
  /// Each member's result in a scan, with `before` standing for the ranks below the group.
  void add_prefixes(std::vector<Flow>& flows, Span span, Operands before, int hub) const;
  static constexpr int kHubIsDestination = -1;
  /// The blocks that go from one member to another, in a personal collective.
  [[nodiscard]] std::vector<Flow> personal_flows() const;
};

/// The room at `offset` in `room`, for `span`.
inline Operand part_of(Operand room, uint64_t offset, Span span = {}) {
  return Operand::holding(span, room.buffer, room.owner, room.origin + offset);
}

/// What a route's cost depends on.
struct Census {
  double groups;
  double ranks;
  double members; ///< Of the largest group.
  double lanes;
  double blocks; ///< Of the largest buffer.
};

/// What a tile asks of the busiest lane. Amounts are in tiles.
struct Demand {
  double hops; ///< Messages in a row on the longest path.
  double messages;
  double sent;
  double scratch; ///< At most, without kernels.
};

struct Route {
  enum class Groups : uint8_t {
    nodes,
    runs,
    none, ///< Every rank sends for itself.
  };

  std::string_view name;
  void (*write)(const FlowJob&);
  bool (*serves)(const Shape&);
  Demand (*demand)(const Census&);
  Groups groups;
  bool keeps_rank_order = false;
};

std::span<const Route> routes();

void write_within_node(const FlowJob& job);
void write_rooted_tree(const FlowJob& job);
void write_rooted_chain(const FlowJob& job);
void write_parcel_doubling(const FlowJob& job);
void write_parcel_ring(const FlowJob& job);
void write_pairwise(const FlowJob& job);
void write_by_node(const FlowJob& job);
void write_scan_doubling(const FlowJob& job);
void write_in_rank_order(const FlowJob& job);

/// Passes `span` of the rank's lane from the `root` group down a tree with `arity` children each.
void broadcast_lane(const FlowJob& job, int root, int arity, Span span, Operand data);

/// Peers that a rank has messages in flight with, in a pairwise exchange.
constexpr int kPairwiseWindow = 16;

} // namespace collgpu::hier
