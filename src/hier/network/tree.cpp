// Reduce up a binary tree and broadcast down it. Tiles alternate between two trees in which the
// leaves of one are the inner nodes of the other, so every node sends and receives about equally.
#include "hier/algorithm.h"

#include <bit>

namespace collgpu::hier {
namespace {

// Positions run from 1 to the number of nodes, in order from left to right. A position's lowest
// set bit is its height, so the odd ones are the leaves.
constexpr int kNobody = 0;

int height_bit(int position) { return position & -position; }

int left_child(int position) {
  return height_bit(position) == 1 ? kNobody : position - height_bit(position) / 2;
}

int right_child(int position, int nodes) {
  for (int step = height_bit(position) / 2; step > 0; step /= 2) {
    if (position + step <= nodes) {
      return position + step;
    }
  }
  return kNobody;
}

int parent_of(int position, int nodes) {
  int parent = kNobody;
  for (auto at = static_cast<int>(std::bit_floor(unsigned(nodes))); at != position;) {
    parent = at;
    at = position < at ? left_child(at) : right_child(at, nodes);
  }
  return parent;
}

} // namespace

void write_tree(ProgramBuilder& program, const Lane& lane) {
  const int nodes = lane.nodes();
  // The second tree is shifted by one node, which swaps odd and even positions.
  const int position = (lane.node + lane.variant) % nodes + 1;
  const auto peer_at = [&](int at) { return lane.peer((at - 1 - lane.variant + nodes) % nodes); };
  const int left = left_child(position);
  const int right = right_child(position, nodes);
  const int parent = parent_of(position, nodes);

  // A node with a right child has a left one.
  if (left != kNobody) {
    Operands sources{lane.spare, lane.data};
    program.receive(lane.span, lane.spare, peer_at(left));
    if (right != kNobody) {
      program.receive(lane.span, lane.spare2, peer_at(right));
      sources.push_back(lane.spare2);
    }
    program.join();
    program.move(lane.span, sources, {&lane.data, 1});
    program.join();
  }
  if (parent != kNobody) {
    program.send(lane.span, lane.data, peer_at(parent));
    program.join();
    program.receive(lane.span, lane.data, peer_at(parent));
    program.join();
  }
  for (const int child : {left, right}) {
    if (child != kNobody) {
      program.send(lane.span, lane.data, peer_at(child));
    }
  }
  program.join();
}

} // namespace collgpu::hier
