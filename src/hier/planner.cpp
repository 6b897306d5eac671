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
  const uint64_t tile =
      std::min(largest_tile(algorithm.scratch, channels, tiles, granule), round_bytes / channels);
  // A packet's flag tells nothing of when it has been read, so packets serve one round only.
  if (tile == 0 || (algorithm.scratch == Buffer::packets && tile * channels < bytes)) {
    return {};
  }
  return {{tile, channels}};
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
  TileBounds bounds = choice.bounds;
  if (choice.fused()) { // Spread over all the blocks, however small that makes the tiles.
    bounds.tile = std::min(bounds.tile, divide_up(bytes, bounds.channels));
  }

  Plan plan{.tiling = bounds.cut(bytes, tile_granule(choice, team.size())),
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
  const Team team = choice.team(hierarchy_.node_size(node), gpus);
  const std::vector<int>& busiest =
      *std::max_element(team.served.begin(), team.served.end(),
                        [](const auto& a, const auto& b) { return a.size() < b.size(); });
  const int me = busiest.front();
  const Plan timed = plan(choice, hierarchy_.rank_at(node, me), gpus, bytes);
  if (timed.fused && !fits_kernel_(timed.programs.front())) {
    return std::nullopt;
  }
  const bool shares_gpu = !choice.delegates && !gpus.gpu_of.empty();
  const auto gpu_users =
      shares_gpu ? std::count(gpus.gpu_of.begin(), gpus.gpu_of.end(), gpus.gpu_of[me]) : 1;
  return predict(timed,
                 {.facts = facts,
                  .local_rank = me,
                  .gpus = gpus,
                  .uses_kernels = choice.uses_kernels(),
                  .gpu_users = static_cast<int>(gpu_users),
                  .mapped_buffers = 2 * (static_cast<int>(busiest.size()) - 1),
                  .mapped_bytes = 2 * (busiest.size() - 1) * bytes,
                  .lanes = choice.lanes,
                  .network_hops = choice.network ? choice.network->hops(hierarchy_.nodes()) : 0,
                  .launches_early = choice.launches_early(timed, gpus.time_sliced)},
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
  const int gpu_count = Team::one_per_gpu(gpus.gpu_of).size();
  const bool one_island = gpus.islands() == 1;
  const auto can_serve = [&](const NodeAlgorithm& algorithm, bool delegates) {
    if (algorithm.actors == Actors::none) {
      return !delegates && (single_node || algorithm.spans_nodes);
    }
    const bool needs_lanes = !single_node || (!one_island && algorithm.actors != Actors::ring);
    if (facts.residence != Residence::device || (needs_lanes && !algorithm.spans_nodes) ||
        (delegates && (facts.mapping == Mapping::impossible || gpu_count == node_size))) {
      return false;
    }
    const int actors = delegates ? gpu_count : node_size;
    const bool sums_in_groups =
        algorithm.actors == Actors::ring || needs_lanes || (delegates && actors > 1);
    if ((!gpus.lets_kernels_wait(facts.in_background, delegates) &&
         algorithm.scratch == Buffer::packets) ||
        (forced_.rank_order && sums_in_groups)) {
      return false;
    }
    switch (algorithm.actors) {
    case Actors::one:
      return actors == 1;
    case Actors::ring:
      return actors > 1 && actors == gpu_count && !gpus.rings.empty() &&
             2 * actors + Job::kPhasesAway < kPhases;
    case Actors::relay:
      return actors > 1 && gpu_count == 1 && gpus.time_sliced;
    case Actors::many_direct:
    case Actors::many_mapped:
      return actors > 1 && one_island;
    default:
      return actors > 1;
    }
  };

  std::vector<Choice> found;
  const auto consider = [&](Choice choice, int actors) {
    for (const TileBounds bounds :
         single_node ? node_bounds(choice, actors, gpus, bytes) : std::vector{network.bounds}) {
      choice.bounds = bounds;
      if (const auto time = predict_on(node, choice, gpus, facts, bytes)) {
        choice.microseconds = *time;
        found.push_back(choice);
      }
    }
  };
  for (const NodeAlgorithm& algorithm : node_algorithms()) {
    for (const bool delegates : {false, true}) {
      if (!can_serve(algorithm, delegates)) {
        continue;
      }
      Choice choice{&algorithm, delegates, network.algorithm, network.lanes, network.bounds};
      choice.in_islands = algorithm.actors == Actors::many && !one_island;
      choice.stepped = !gpus.lets_kernels_wait(facts.in_background, delegates) ||
                       (choice.reads_peers() && bytes > kShortCallBytes);
      if (single_node && (algorithm.lanes == kLanePerRank || choice.in_islands)) {
        choice.lanes = choice.in_islands ? std::min(node_size, kMaxLanes) : node_size;
      }
      if (!choice.has_mappings(gpus, facts, bytes)) {
        continue;
      }
      const int actors = delegates ? gpu_count : node_size;
      consider(choice, actors);
      choice.gpudirect = gpus.gpudirect && !single_node && choice.uses_kernels() && !delegates &&
                         !choice.in_islands && choice.lanes == node_size;
      if (choice.gpudirect) {
        consider(choice, actors);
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
