#include "hier/flows/planner.h"

#include <cmath>

namespace collgpu::hier {
namespace {

// Where the model sees no difference, the earlier row wins.
// clang-format off
constexpr auto kAlgorithms = std::to_array<NodeAlgorithm>({
  // name, (steps), actors, scratch, spans nodes, lanes, (scratch in tiles)
  {"one_for_all", nullptr, Actors::one,         Buffer::device_scratch, true,  1, 0},
  {"one_shot",    nullptr, Actors::many,        Buffer::packets,        false, 1, 0},
  {"one_shot",    nullptr, Actors::many,        Buffer::device_scratch, false, 1, 0},
  {"one_shot",    nullptr, Actors::many_direct, Buffer::device_scratch, false, 1, 0},
  {"one_shot",    nullptr, Actors::many_mapped, Buffer::device_scratch, false, 1, 0},
  {"two_shot",    nullptr, Actors::many,        Buffer::device_scratch, true,  kLanePerRank, 0},
  {"two_shot",    nullptr, Actors::many_direct, Buffer::device_scratch, true,  kLanePerRank, 0},
  {"two_shot",    nullptr, Actors::many_mapped, Buffer::device_scratch, false, kLanePerRank, 0},
  {"one_shot",    nullptr, Actors::none,        Buffer::host_scratch,   false, 1, 0},
  {"two_shot",    nullptr, Actors::none,        Buffer::host_scratch,   true,  kLanePerRank, 0},
});
// clang-format on

/// Stands for the length of blocks that only their two ends know, when a route is chosen.
constexpr uint64_t kRaggedBytes = 64 * MiB;

/// Tiles of whole pieces make the scratch that a tile takes proportional to its length.
uint64_t tile_granule(const Choice& choice) {
  return (choice.fused() ? kPacketGranule : kGranule) * choice.lanes;
}

Tiling tiling_of(const Choice& choice, Shape shape) {
  const TileBounds bounds = choice.bounds;
  if (shape.ragged && choice.spans_nodes()) { // The tile must not depend on this node's blocks.
    Tiling tiling{shape.bytes, std::min(bounds.tile, round_up(shape.bytes, kGranule))};
    tiling.channels = static_cast<int>(std::min<uint64_t>(bounds.channels, tiling.tiles()));
    return tiling;
  }
  return choice.cut(shape.bytes, tile_granule(choice));
}

/// The first tile's way from end to end, and then the other tiles at the pace of the slowest part.
double estimate(const Demand& demand, const Census& census, double senders, const Tiling& tiling,
                const Machine& machine) {
  const auto tile = static_cast<double>(tiling.tile);
  const double rate = std::min(machine.network.rate, machine.node_rate / senders);
  const double wire = demand.sent * tile / rate;
  const double posting = demand.messages * (machine.message + machine.network.latency / 4);
  // A launch takes about a hundred blocks.
  const double staging = machine.pcie.time(census.blocks * tile / census.lanes) +
                         census.blocks / 100 * machine.pcie.latency;
  const double further_lanes = (census.lanes - 1) * machine.message;
  return demand.hops * (machine.network.latency + wire / demand.messages) + 2 * staging +
         further_lanes +
         static_cast<double>(tiling.tiles()) *
             std::max({wire, posting + machine.pcie.latency, staging});
}

} // namespace

std::span<const NodeAlgorithm> flow_algorithms() { return kAlgorithms; }

const Hierarchy& FlowPlanner::groups_of(const Route* route) const {
  return route != nullptr && route->groups == Route::Groups::runs ? runs_ : hierarchy_;
}

Shape FlowPlanner::class_of(Shape shape, int node) const {
  shape.bytes = size_class(shape.bytes);
  if (shape.has_root() && hierarchy_.node_of(shape.root) != node) {
    shape.root = hierarchy_.rank_at(node == 0 ? 1 : 0, 0);
  }
  return shape;
}

Choice FlowPlanner::choose(int node, const NodeGpus& gpus, CallFacts facts, Shape shape) const {
  shape = class_of(shape, node);
  const std::vector<RouteChoice> ways = route_candidates(shape);
  const auto rank = [&](const RouteChoice& way) {
    return std::pair(way.route->name != forced_.network, way.microseconds);
  };
  const auto best = std::min_element(ways.begin(), ways.end(),
                                     [&](auto& a, auto& b) { return rank(a) < rank(b); });
  return best_of(best == ways.end() ? std::vector<Choice>{}
                                    : candidates(node, gpus, facts, shape, *best),
                 forced_.node);
}

std::vector<RouteChoice> FlowPlanner::route_candidates(Shape shape) const {
  if (hierarchy_.nodes() == 1) {
    return {{}};
  }
  shape.bytes = shape.ragged ? kRaggedBytes : shape.bytes;
  const bool in_order = forced_.rank_order && shape.reduces();
  // Channels would overwrite each other's inputs in place, and only some ranks may know of that.
  const int channels = shape.outgrows_first_block ? 1 : kSteppedChannels;
  std::vector<RouteChoice> found;
  for (const Route& route : routes()) {
    if (!route.serves(shape) ||
        (route.keeps_rank_order != in_order && (in_order || !shape.is_scan()))) {
      continue;
    }
    const Hierarchy& groups = groups_of(&route);
    const bool has_lanes = route.groups != Route::Groups::none;
    const int most_lanes = has_lanes ? std::min(groups.smallest_node_size(), kMaxLanes) : 1;
    for (int lanes = 1; lanes != 0; lanes = lanes == most_lanes ? 0 : most_lanes) {
      const Census census{double(groups.nodes()), double(groups.ranks()),
                          double(groups.largest_node_size()), double(lanes),
                          double(shape.most_blocks(groups.ranks()))};
      const Demand demand = route.demand(census);
      const uint64_t granule = kGranule * lanes;
      const uint64_t largest = channel_share(Buffer::host_scratch, channels) /
                               static_cast<uint64_t>(std::ceil(demand.scratch));
      for (uint64_t tile = largest; tile >= (tile == largest ? granule : 4 * KiB); tile /= 4) {
        const TileBounds bounds{tile / granule * granule, channels};
        found.push_back({&route, lanes, bounds,
                         estimate(demand, census, has_lanes ? census.lanes : census.members,
                                  bounds.cut(shape.bytes, granule), machine_)});
      }
    }
  }
  return found;
}

bool FlowPlanner::can_serve(const Order& order, int node) const {
  const auto& [choice, gpus, facts, shape] = order;
  // Blocks that are already spread over the ranks gain nothing from being cut.
  const bool cuts = choice.node->lanes == kLanePerRank && !choice.spans_nodes();
  if (!choice.suits(gpus, facts, shape.volume(hierarchy_.ranks())) ||
      (cuts && (choice.lanes <= 1 || shape.most_blocks(hierarchy_.ranks()) > 1))) {
    return false;
  }
  if (!choice.uses_kernels()) {
    return !cuts || shape.reduces();
  }
  if (cuts && choice.stepped && choice.reads_peers() && shape.bytes <= kWavePieceBytes) {
    return false;
  }
  const Hierarchy& groups = groups_of(choice.route);
  const bool is_one_group =
      groups.node_size(groups.node_of(hierarchy_.rank_at(node, 0))) == hierarchy_.node_size(node) &&
      (choice.route == nullptr || choice.route->groups != Route::Groups::none);
  const bool may_read =
      shape.reduces() || (shape.gains_from_reading_peers() && cuts && !facts.packs);
  return gpus.islands() == 1 && (!choice.delegates || is_one_group) &&
         (!choice.reads_peers() || may_read) &&
         !(choice.direct() && facts.in_place && shape.overwrites_inputs());
}

std::vector<TileBounds> FlowPlanner::node_bounds(const Order& order) const {
  const Choice& choice = order.choice;
  const NodeGpus& gpus = order.gpus;
  const CallFacts facts = order.facts;
  const Shape shape = order.shape;
  const uint64_t granule = tile_granule(choice);
  const Draft draft = write(order, 0, {granule, granule}, Courier::Steps::own);
  const uint64_t taken = draft.host_scratch + draft.device_scratch;
  const auto within = [&](uint64_t room, int channels) {
    const uint64_t share = std::min(room, channel_share(choice.node->scratch, channels));
    return TileBounds{taken == 0 ? round_up(shape.bytes, granule) : share / taken * granule,
                      channels};
  };
  if (!choice.fused()) {
    const bool one_channel = taken == 0 || (facts.in_place && shape.outgrows_first_block);
    const int channels = one_channel ? 1 : choice.stepped_channels(gpus);
    if (choice.uses_kernels()) {
      return {within(capacity(Buffer::device_scratch), channels)};
    }
    return {within(MiB / 2, channels), within(capacity(Buffer::host_scratch), channels)};
  }
  const int ranks = hierarchy_.ranks();
  const uint64_t smallest = round_up(divide_up(2 * KiB, shape.most_blocks(ranks)), granule);
  const int channels = gpus.blocks_for(divide_up(shape.bytes, smallest), shape.volume(ranks));
  TileBounds bounds = within(gpus.scratch_in_cache() / channels, channels);
  bounds.tile = std::min(bounds.tile, round_up(64 * MiB, granule)); // Kernels count in 32 bits.
  return {bounds};
}

std::vector<Choice> FlowPlanner::candidates(int node, const NodeGpus& gpus, CallFacts facts,
                                            Shape shape, const RouteChoice& route) const {
  std::vector<Choice> found;
  for (const NodeAlgorithm& algorithm : kAlgorithms) {
    for (Choice choice :
         variants_of({&algorithm, false, nullptr, route.lanes, route.bounds, route.route})) {
      // A long call that needs no scratch is one wave, which may then have the whole GPU.
      const bool is_one_wave =
          choice.reads_peers() || (!shape.reduces() && choice.direct() && algorithm.lanes == 1);
      choice.stepped = !gpus.lets_kernels_wait(facts.in_background, choice.delegates) ||
                       facts.packs || (facts.in_place && shape.outgrows_first_block) ||
                       (is_one_wave && shape.volume(hierarchy_.ranks()) > kShortCallBytes);
      if (!choice.spans_nodes() && algorithm.lanes == kLanePerRank) {
        choice.lanes = choice.team_size(hierarchy_.ranks(), gpus);
        // A root's link carries the whole message anyway, so it takes no piece besides.
        choice.lanes -= shape.has_root() && choice.uses_kernels() ? 1 : 0;
      }
      const Order order{choice, gpus, facts, shape};
      if (!can_serve(order, node)) {
        continue;
      }
      for (const TileBounds bounds :
           choice.spans_nodes() ? std::vector{route.bounds} : node_bounds(order)) {
        choice.bounds = bounds;
        if (const auto time = predict_on(node, order)) {
          choice.microseconds = *time;
          found.push_back(choice);
        }
      }
    }
  }
  return found;
}

std::optional<double> FlowPlanner::predict_on(int node, const Order& order) const {
  const Choice& choice = order.choice;
  const NodeGpus& gpus = order.gpus;
  const Shape shape = order.shape;
  if (!choice.can_cut(shape.bytes)) {
    return std::nullopt;
  }
  const Hierarchy& groups = groups_of(choice.route);
  const Tiling tiling = tiling_of(choice, shape);
  // A shorter message of the same class may be cut into fewer, longer tiles.
  const uint64_t longest =
      std::min(choice.bounds.tile, round_up(shape.bytes, tile_granule(choice)));
  const auto fits = [&](uint64_t taken, Buffer scratch) {
    return taken / (tiling.tile / tile_granule(choice)) * (longest / tile_granule(choice)) <=
           channel_share(scratch, choice.bounds.channels);
  };
  double slowest = 0;
  for (const int me : first_ranks(hierarchy_.node_size(node))) {
    const int rank = hierarchy_.rank_at(node, me);
    if (groups.local_rank_of(rank) != 0) {
      continue;
    }
    const Draft draft = write(order, rank, tiling, Courier::Steps::busiest);
    if (!fits(draft.host_scratch, Buffer::host_scratch) ||
        (choice.uses_kernels() && !fits(draft.device_scratch, choice.node->scratch)) ||
        (draft.plan.fused && !fits_kernel_(draft.plan.programs[0]))) {
      return std::nullopt;
    }
    const Circumstances circumstances =
        circumstances_of(choice, draft.plan, hierarchy_, rank, gpus, order.facts, shape);
    slowest = std::max(slowest, predict(draft.plan, circumstances, machine_));
    // The model follows a GPU's writes, and so misses many that meet on one GPU's link.
    const auto other_gpu = std::ranges::find_if(gpus.gpu_of, [](int gpu) { return gpu != 0; });
    if (draft.received != 0 && other_gpu != gpus.gpu_of.end()) {
      const PeerLink link = gpus.link(0, static_cast<int>(other_gpu - gpus.gpu_of.begin()));
      const Link inward{machine_.pcie.latency, link.rate * 1e3 * machine_.link_efficiency};
      slowest =
          std::max(slowest, inward.time(static_cast<double>(draft.received * tiling.tiles())));
    }
  }
  return slowest;
}

Plan FlowPlanner::plan(const Choice& choice, int rank, const NodeGpus& gpus, CallFacts facts,
                       Shape shape) const {
  return write({choice, gpus, facts, shape}, rank, tiling_of(choice, shape), Courier::Steps::own)
      .plan;
}

FlowPlanner::Draft FlowPlanner::write(const Order& order, int rank, Tiling tiling,
                                      Courier::Steps steps) const {
  const auto& [choice, gpus, facts, shape] = order;
  const Hierarchy& groups = groups_of(choice.route);
  const int me = hierarchy_.local_rank_of(rank);
  const Team team = choice.team(hierarchy_.node_size(hierarchy_.node_of(rank)), gpus);
  Plan plan{tiling, {{}}, choice.fused(), team.actors[team.actor_of[me]]};

  // On a single node, a rank that another acts for has nothing to do. Otherwise it may own a lane.
  std::vector<int> members = team.actors;
  if (choice.spans_nodes()) {
    members = first_ranks(groups.node_size(groups.node_of(rank)));
    for (int& member : members) {
      member = hierarchy_.local_rank_of(groups.rank_at(groups.node_of(rank), member));
    }
  } else if (plan.served_by != me) {
    return {std::move(plan)};
  }

  const Buffer scratch = choice.node->scratch;
  // A copy within a time-sliced GPU takes a context switch, and one by way of the host does not.
  const bool avoids_switch = gpus.time_sliced && !choice.uses_kernels();
  const Medium medium{.scratch = scratch,
                      .direct = choice.direct(),
                      .reads_peers = choice.reads_peers(),
                      .outputs_last = avoids_switch || (facts.packs && !choice.maps_buffers()) ||
                                      (facts.in_place && shape.overwrites_inputs()),
                      .one_at_a_time = scratch == Buffer::device_scratch && gpus.uses_pcie()};
  ProgramBuilder program(me);
  Courier courier(program, team, medium, std::move(members), me, steps);
  (choice.route != nullptr ? choice.route->write : write_within_node)(
      {program,
       courier,
       hierarchy_,
       groups,
       team,
       shape,
       facts.in_place,
       rank,
       {0, tiling.tile},
       choice.lanes,
       choice.gpudirect ? Buffer::device_scratch : Buffer::host_scratch});
  if (tiling.rounds() > 1) {
    courier.clear_way();
  }
  plan.programs[0] = std::move(program).finish();
  return {std::move(plan), courier.most_reserved(Buffer::host_scratch),
          choice.uses_kernels() ? courier.most_reserved(scratch) : 0, courier.most_received()};
}

} // namespace collgpu::hier
