#include "hier/planner.h"

#include <bit>
#include <limits>

namespace collgpu::hier {
namespace {

/// Tiles of whole pieces keep every actor's or lane's share equal and aligned.
uint64_t tile_granule(const Choice& choice, int actors) {
  if (!choice.fused()) {
    return kGranule * choice.lanes;
  }
  return choice.node->scratch_tiles == kTilePerActor ? kPacketGranule : kPacketGranule * actors;
}

/// The largest tile of which a channel's scratch holds `tiles`, with room for rounding.
uint64_t largest_tile(Buffer scratch, int channels, int tiles, uint64_t slack) {
  const uint64_t room = channel_share(scratch, channels) / tiles;
  return room > slack ? room - slack : 0;
}

/// The largest tile that leaves every node algorithm room for lanes. See Job::lane_data.
uint64_t largest_tile_with(int lanes, int channels) {
  const uint64_t slack = 4 * KiB;
  return lanes * std::min(largest_tile(Buffer::host_scratch, channels, lanes + 3, slack),
                          largest_tile(Buffer::device_scratch, channels, 2 * lanes + 3, slack));
}

/// What an allreduce needs beyond Choice::suits.
bool can_serve(const Choice& choice, int actors, const NodeGpus& gpus, bool in_rank_order) {
  if (!choice.uses_kernels()) {
    return true;
  }
  const Actors kind = choice.node->actors;
  const bool needs_lanes = choice.spans_nodes() || (gpus.islands() != 1 && kind != Actors::ring);
  if ((needs_lanes && !choice.node->spans_nodes) ||
      (in_rank_order && (needs_lanes || choice.sums_in_groups(actors))) ||
      (choice.gpudirect && (choice.in_islands || choice.lanes != actors))) {
    return false;
  }
  switch (kind) {
  case Actors::ring:
    return actors == gpus.count() && !gpus.rings.empty() && 2 * actors + Job::kPhasesAway < kPhases;
  case Actors::relay:
    return gpus.count() == 1 && gpus.time_sliced;
  default:
    return !choice.direct() || gpus.islands() == 1;
  }
}

/// Ways to tile a call that stays within the node.
std::vector<TileBounds> node_bounds(const Choice& choice, int actors, const NodeGpus& gpus,
                                    uint64_t bytes) {
  const NodeAlgorithm& algorithm = *choice.node;
  if (algorithm.actors == Actors::one || (choice.reads_peers() && !choice.fused())) {
    return {{bytes, 1}};
  }
  if (choice.in_islands) {
    return {{largest_tile_with(choice.lanes, 4), 4}};
  }
  if (algorithm.actors == Actors::none) {
    return {{256 * KiB, 4}, {2 * MiB, 4}};
  }
  const int tiles = algorithm.scratch_tiles == kTilePerActor ? actors : algorithm.scratch_tiles;
  const uint64_t granule = tile_granule(choice, actors);
  if (!choice.fused()) {
    const int channels = choice.stepped_channels(gpus);
    const uint64_t holders = algorithm.actors == Actors::relay ? actors : 1;
    return {{holders * largest_tile(algorithm.scratch, channels, tiles, kPacketGranule * actors),
             channels}};
  }
  const uint64_t round_bytes = gpus.scratch_in_cache() / tiles;
  const int channels = gpus.blocks_for(divide_up(bytes, round_up(2 * KiB, granule)), bytes);
  if (choice.reads_peers()) {
    return {{bytes, channels}};
  }
  return {
      {std::min(largest_tile(algorithm.scratch, channels, tiles, granule), round_bytes / channels),
       channels}};
}

} // namespace

Forced Planner::forced_for(uint64_t bytes) const {
  Forced forced = forced_.text() == "auto" ? tuning_.best_for(hierarchy_, bytes) : forced_;
  if (hierarchy_.nodes() == 1 && forced.node.empty() && forced.network == "ring") {
    forced.node = "gpu_ring";
  }
  if (find_name(network_algorithms(), forced.network).empty()) {
    forced.network = {}; // It is a route of other collectives.
  }
  return forced;
}

Plan Planner::plan(const Choice& choice, int rank, const NodeGpus& gpus, uint64_t bytes) const {
  const int node = hierarchy_.node_of(rank);
  const int me = hierarchy_.local_rank_of(rank);
  const Team team = choice.team(hierarchy_.node_size(node), gpus);
  Plan plan{.tiling = choice.cut(bytes, tile_granule(choice, team.size())),
            .programs = {},
            .fused = choice.fused(),
            .served_by = team.actors[team.actor_of[me]]};
  const int rings = choice.node->actors == Actors::ring ? static_cast<int>(gpus.rings.size()) : 1;
  const int variants = std::min(plan.tiling.channels,
                                rings * (choice.network == nullptr ? 1 : choice.network->variants));
  std::vector<int> island_heads;
  for (int island = 0; choice.in_islands && island < gpus.islands(); ++island) {
    island_heads.push_back(static_cast<int>(
        std::find(gpus.island_of.begin(), gpus.island_of.end(), island) - gpus.island_of.begin()));
  }
  for (int variant = 0; variant < variants; ++variant) {
    ProgramBuilder program(me);
    choice.node->write(program,
                       {hierarchy_, node, me, team, gpus, plan.tiling, choice.node->scratch,
                        choice.direct(), choice.reads_peers(), choice.network, choice.gpudirect,
                        choice.lanes, variant, island_heads});
    plan.programs.push_back(std::move(program).finish());
  }
  return plan;
}

std::optional<double> Planner::predict_on(int node, const Choice& choice, const NodeGpus& gpus,
                                          CallFacts facts, uint64_t bytes) const {
  if (!choice.can_cut(bytes)) {
    return std::nullopt;
  }
  const Team team = choice.team(hierarchy_.node_size(node), gpus);
  const std::vector<int>& busiest =
      *std::max_element(team.served.begin(), team.served.end(),
                        [](const auto& a, const auto& b) { return a.size() < b.size(); });
  const int rank = hierarchy_.rank_at(node, busiest.front());
  const Plan timed = plan(choice, rank, gpus, bytes);
  if (timed.fused && !fits_kernel_(timed.programs.front())) {
    return std::nullopt;
  }
  return predict(timed,
                 circumstances_of(choice, timed, hierarchy_, rank, gpus, facts, {.bytes = bytes}),
                 machine_);
}

std::vector<NetworkChoice> Planner::network_candidates(uint64_t bytes) const {
  std::vector<NetworkChoice> found;
  std::vector<int> lane_counts{1};
  if (hierarchy_.smallest_node_size() > 1) {
    lane_counts.push_back(std::min(hierarchy_.smallest_node_size(), kMaxLanes));
  }
  const Forced forced = forced_for(bytes);
  for (const NetworkAlgorithm& algorithm : network_algorithms()) {
    if (!forced.network.empty() && algorithm.name != forced.network) {
      continue;
    }
    for (const int lanes : lane_counts) {
      for (const int channels : {4, 8, kMaxHostChannels}) {
        const uint64_t largest = largest_tile_with(lanes, channels);
        // Few channels for the longest messages, or many for a deep pipeline of shorter ones.
        const uint64_t smallest =
            std::max(channels < kMaxHostChannels ? largest : 16 * KiB, bytes / 512);
        for (uint64_t tile = largest; tile == largest || tile >= smallest; tile /= 3) {
          if (channels == 4 || tile < bytes) {
            found.push_back({&algorithm, lanes, {tile, channels}});
          }
        }
      }
    }
  }
  return found;
}

NetworkChoice Planner::choose_network(uint64_t bytes) const {
  if (hierarchy_.nodes() == 1) {
    return {};
  }
  // Nodes differ in their links and in where their buffers are, and that must not matter. So assume
  // the usual node, which takes the better of host memory and kernels.
  const auto table = node_algorithms();
  const auto row_for = [&](Actors actors) {
    return &*std::find_if(table.begin(), table.end(),
                          [&](const auto& row) { return row.actors == actors && row.spans_nodes; });
  };
  const auto predict_for = [&](const NetworkChoice& network, int node) {
    const int ranks = hierarchy_.node_size(node);
    Choice choice{row_for(Actors::none), false, network.algorithm, network.lanes, network.bounds};
    double time = *predict_on(node, choice, {}, {Residence::mixed}, bytes);
    NodeGpus gpus{.gpu_of = first_ranks(ranks),
                  .island_of = std::vector<int>(ranks),
                  .rings = {first_ranks(ranks)}};
    gpus.links.resize(static_cast<size_t>(ranks) * ranks);
    choice.node = row_for(ranks == 1            ? Actors::one
                          : machine_.has_switch ? Actors::many
                                                : Actors::ring);
    time = std::min(time, *predict_on(node, choice, gpus, {Residence::device}, bytes));
    choice.gpudirect = machine_.has_rdma && network.lanes == ranks;
    return choice.gpudirect
               ? std::min(time, *predict_on(node, choice, gpus, {Residence::device}, bytes))
               : time;
  };
  NetworkChoice best;
  double best_time = std::numeric_limits<double>::infinity();
  for (const NetworkChoice& network : network_candidates(bytes)) {
    // A ring of many nodes takes long even to write down.
    const auto rounds = static_cast<double>(network.bounds.cut(bytes, kGranule).rounds());
    if (rounds * network.algorithm->hops(hierarchy_.nodes()) * machine_.network.latency >
        best_time) {
      continue;
    }
    // Two neighbours between them play every algorithm's busiest part.
    const double time =
        std::max(predict_for(network, 1), predict_for(network, 2 % hierarchy_.nodes()));
    if (time < best_time) {
      best = network;
      best_time = time;
    }
  }
  return best;
}

std::vector<Choice> Planner::candidates(int node, const NodeGpus& gpus, CallFacts facts,
                                        uint64_t bytes, const NetworkChoice& network) const {
  const int node_size = hierarchy_.node_size(node);
  const bool single_node = network.algorithm == nullptr;
  std::vector<Choice> found;
  for (const NodeAlgorithm& algorithm : node_algorithms()) {
    for (Choice choice :
         variants_of({&algorithm, false, network.algorithm, network.lanes, network.bounds})) {
      choice.in_islands = algorithm.actors == Actors::many && gpus.islands() != 1;
      choice.stepped = !gpus.lets_kernels_wait(facts.in_background, choice.delegates) ||
                       (choice.reads_peers() && bytes > kShortCallBytes);
      if (single_node && (algorithm.lanes == kLanePerRank || choice.in_islands)) {
        choice.lanes = choice.in_islands ? std::min(node_size, kMaxLanes) : node_size;
      }
      const int actors = choice.team_size(node_size, gpus);
      if (!choice.suits(gpus, facts, bytes) ||
          !can_serve(choice, actors, gpus, forced_.rank_order)) {
        continue;
      }
      for (const TileBounds bounds :
           single_node ? node_bounds(choice, actors, gpus, bytes) : std::vector{network.bounds}) {
        choice.bounds = bounds;
        if (const auto time = predict_on(node, choice, gpus, facts, bytes)) {
          choice.microseconds = *time;
          found.push_back(choice);
        }
      }
    }
  }
  return found;
}

Choice Planner::choose(int node, const NodeGpus& gpus, CallFacts facts, uint64_t bytes) const {
  const uint64_t size = size_class(bytes);
  return best_of(candidates(node, gpus, facts, size, choose_network(size)), forced_for(size).node);
}

} // namespace collgpu::hier
