// Bcast and Reduce between nodes. Each lane passes its piece of the tile down or up a binary tree,
// which has the fewest hops, or a chain, in which no node sends or receives it twice.
#include "hier/flows/route.h"

namespace collgpu::hier {
namespace {

/// A lane's neighbours, as ranks. The groups lie in the tree level by level, from the root on.
struct Family {
  Family(const FlowJob& job, int root, int arity) {
    const int groups = job.groups.nodes();
    const int position = (job.group() - root + groups) % groups;
    const auto at = [&](int other) { return job.peer((other + root) % groups); };
    if (position != 0) {
      parent.push_back(at((position - 1) / arity));
    }
    for (int child = arity * position + 1; child <= arity * (position + 1) && child < groups;
         ++child) {
      children.push_back(at(child));
    }
  }

  std::vector<int> parent; ///< One, or none.
  std::vector<int> children;
};

void reduce_lane(const FlowJob& job, const Family& family, Span span, Operand room) {
  Operands sources{part_of(room, 0, span)};
  for (const int child : family.children) {
    sources.push_back(part_of(room, sources.size() * span.length, span));
    job.program.receive(span, sources.back(), child);
  }
  job.program.join();
  if (!family.children.empty()) {
    job.program.move(span, sources, Operands{sources[0]});
    job.program.join();
  }
  for (const int parent : family.parent) {
    job.program.send(span, sources[0], parent);
  }
}

void write_rooted(const FlowJob& job, int arity) {
  const bool reduces = job.shape.reduces();
  const int root = job.shape.root;
  const Operands rooms =
      job.reserve_lanes(job.tile.piece_pitch(job.lanes) * (reduces ? 1 + arity : 1));
  std::vector<Flow> in;
  std::vector<Flow> out;
  for (const int lane : first_ranks(job.lanes)) {
    const Span span = job.tile.piece(lane, job.lanes);
    const Operand data = part_of(rooms[lane], 0, span);
    if (reduces) {
      in.push_back({span, job.inputs(), {data}, job.owner(lane)});
    } else if (job.is_member(root)) {
      in.push_back({span, {job.input(root)}, {data}, job.local(root)});
    }
    out.push_back({span, {data}, job.outputs(), job.owner(lane)});
  }

  job.courier.carry(in);
  if (const int lane = job.lane(); lane < job.lanes) {
    const Span span = job.tile.piece(lane, job.lanes);
    const int root_group = job.groups.node_of(root);
    if (reduces) {
      reduce_lane(job, {job, root_group, arity}, span, rooms[lane]);
    } else {
      broadcast_lane(job, root_group, arity, span, part_of(rooms[lane], 0, span));
    }
  }
  job.courier.carry(out);
}

} // namespace

void broadcast_lane(const FlowJob& job, int root, int arity, Span span, Operand data) {
  const Family family(job, root, arity);
  for (const int parent : family.parent) {
    job.program.receive(span, data, parent);
  }
  job.program.join();
  for (const int child : family.children) {
    job.program.send(span, data, child);
  }
}

void write_rooted_tree(const FlowJob& job) { write_rooted(job, 2); }
void write_rooted_chain(const FlowJob& job) { write_rooted(job, 1); }

} // namespace collgpu::hier
