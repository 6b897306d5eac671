#include "hier/flows/route.h"

#include <cmath>

namespace collgpu::hier {
namespace {

bool is_rooted(const Shape& shape) { return shape.has_root() && !shape.is_personal(); }
bool has_parcels(const Shape& shape) {
  return shape.collective == Collective::allgather ||
         shape.collective == Collective::reduce_scatter;
}

double doublings(const Census& census) { return std::ceil(std::log2(census.groups)); }

/// Nodes that are far apart, and padding, cost more than their bytes show.
constexpr double kDetour = 1.5;

Demand of_tree(const Census& c, double hops, double arity) {
  return {hops, arity, arity / c.lanes, (c.members + 3) / c.lanes + 2};
}

Demand of_parcels(const Census& c, double hops, bool padded) {
  const double parcel = std::ceil(c.members / c.lanes);
  const double sent = (c.groups - 1) * parcel;
  return {hops, padded ? hops : sent, padded ? kDetour * sent : sent,
          (c.lanes + 2) * c.groups * parcel + 2};
}

Demand of_pairs(const Census& c) {
  return {c.ranks / kPairwiseWindow, c.ranks - 1, c.ranks - 1, 2 * kPairwiseWindow + c.members};
}

Demand by_node(const Census& c) {
  const double partners = std::ceil(c.groups / c.lanes);
  return {1, partners, kDetour * partners * c.members * c.members,
          2 * partners * c.members * c.members + c.members};
}

Demand of_prefixes(const Census& c, double hops, double messages) {
  return {hops, messages, messages * c.blocks / c.lanes, c.blocks * (c.members + 5)};
}

using enum Route::Groups;

// Where the model sees no difference, the earlier row wins.
// clang-format off
constexpr auto kRoutes = std::to_array<Route>({
  {"recursive_doubling", write_parcel_doubling, has_parcels,
   [](const Census& c) { return of_parcels(c, doublings(c), true); }, nodes},
  {"recursive_doubling", write_scan_doubling, [](const Shape& s) { return s.is_scan(); },
   [](const Census& c) { return of_prefixes(c, doublings(c), doublings(c)); }, runs},
  {"tree", write_rooted_tree, is_rooted,
   [](const Census& c) { return of_tree(c, std::floor(std::log2(c.groups)), 2); }, nodes},
  {"ring", write_rooted_chain, is_rooted,
   [](const Census& c) { return of_tree(c, c.groups - 1, 1); }, nodes},
  {"ring", write_parcel_ring, has_parcels,
   [](const Census& c) { return of_parcels(c, c.groups - 1, false); }, nodes},
  // A hop of this chain includes the group's own reduction, which takes several messages' time.
  {"ring", write_in_rank_order, [](const Shape& s) { return s.reduces(); },
   [](const Census& c) { return of_prefixes(c, 4 * (c.groups - 1), 1); }, runs, true},
  {"pairwise", write_pairwise, [](const Shape& s) { return s.is_personal(); }, of_pairs, none},
  {"by_node", write_by_node, [](const Shape& s) { return s.is_personal() && !s.ragged; },
   by_node, nodes},
});
// clang-format on

} // namespace

std::span<const Route> routes() { return kRoutes; }

Operands FlowJob::inputs(int block) const {
  Operands operands;
  for (const int index : first_ranks(group_size())) {
    operands.push_back(input(member(index), block));
  }
  return operands;
}

Operands FlowJob::outputs(int block, int except) const {
  Operands operands;
  for (const int index : first_ranks(group_size())) {
    const int other = member(index);
    if (other != except && shape.blocks(Buffer::output, other, hierarchy.ranks()) != 0) {
      operands.push_back(output(other, block));
    }
  }
  return operands;
}

Operands FlowJob::reserve_lanes(uint64_t bytes) const {
  Operands rooms;
  for (const int index : first_ranks(lanes)) {
    rooms.push_back(courier.reserve(lane_buffer, owner(index), {0, bytes}));
  }
  return rooms;
}

Flow FlowJob::gathered(int block, Operand source, int hub) const {
  return {tile,
          {source},
          outputs(block, in_place ? block : -1),
          hub,
          {Limit::block, output(rank, block)}};
}

Flow FlowJob::scattered(int block, Operand destination, int hub) const {
  return {tile, inputs(block), {destination}, hub, {Limit::block, input(rank, block)}};
}

void FlowJob::add_prefixes(std::vector<Flow>& flows, Span span, Operands before, int hub) const {
  for (const int index : first_ranks(group_size())) {
    const int other = member(index);
    Flow& flow = flows.emplace_back(
        Flow{span, before, {output(other)}, hub == kHubIsDestination ? local(other) : hub});
    before.push_back(input(other));
    if (shape.collective == Collective::scan) {
      flow.sources = before;
    }
  }
}

std::vector<Flow> FlowJob::personal_flows() const {
  const bool keeps_own_block = in_place && shape.has_root();
  std::vector<Flow> flows;
  for (const int i : first_ranks(group_size())) {
    for (const int j : first_ranks(group_size())) {
      const int from = member(i);
      const int to = member(j);
      if (shape.links(from, to) && (from != to || !keeps_own_block)) {
        flows.push_back({tile,
                         {input(from, shape.block_for(to))},
                         {output(to, shape.block_from(from))},
                         local(from)});
      }
    }
  }
  return flows;
}

} // namespace collgpu::hier
