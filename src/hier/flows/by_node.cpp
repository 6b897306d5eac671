// Gather, Scatter and Alltoall of short blocks: all that go from one node to another travel in one
// message. The pairs of nodes take the lanes in turn.
#include "hier/flows/route.h"

namespace collgpu::hier {
namespace {

struct Bundle {
  int node; ///< At the other end.
  bool leaves;
  Operand room;
  uint64_t bytes;
};

/// The ranks at both ends of each block from one node to another.
std::vector<std::pair<int, int>> blocks_between(const FlowJob& job, int from_node, int to_node) {
  std::vector<std::pair<int, int>> ends;
  for (int i = 0; i < job.groups.node_size(from_node); ++i) {
    for (int j = 0; j < job.groups.node_size(to_node); ++j) {
      const int from = job.groups.rank_at(from_node, i);
      const int to = job.groups.rank_at(to_node, j);
      if (job.shape.links(from, to)) {
        ends.emplace_back(from, to);
      }
    }
  }
  return ends;
}

} // namespace

void write_by_node(const FlowJob& job) {
  const int nodes = job.groups.nodes();
  const int here = job.group();
  std::vector<Flow> in = job.personal_flows();
  std::vector<Flow> out;
  std::vector<Bundle> mine;
  for (int rotation = 1; rotation < nodes; ++rotation) {
    for (const bool leaves : {false, true}) {
      const int node = (here + (leaves ? rotation : nodes - rotation)) % nodes;
      const int lane = (here + node) % job.lanes;
      const auto ends = leaves ? blocks_between(job, here, node) : blocks_between(job, node, here);
      const uint64_t bytes = ends.size() * job.tile.length;
      const Operand room = job.courier.reserve(job.lane_buffer, job.owner(lane), {0, bytes});
      for (uint64_t offset = 0; const auto& [from, to] : ends) {
        const Operand slot = part_of(room, std::exchange(offset, offset + job.tile.length));
        if (leaves) {
          in.push_back(
              {job.tile, {job.input(from, job.shape.block_for(to))}, {slot}, job.local(from)});
        } else {
          out.push_back(
              {job.tile, {slot}, {job.output(to, job.shape.block_from(from))}, slot.owner});
        }
      }
      if (lane == job.lane()) {
        mine.push_back({node, leaves, room, bytes});
      }
    }
  }

  const Courier::Moves put_off = job.courier.carry_in(in);
  job.program.limit({Limit::none});
  for (const Bundle& bundle : mine) {
    if (bundle.leaves) {
      job.program.send({0, bundle.bytes}, bundle.room, job.peer(bundle.node));
    } else {
      job.program.receive({0, bundle.bytes}, bundle.room, job.peer(bundle.node));
    }
  }
  job.courier.carry(out, put_off);
}

} // namespace collgpu::hier
