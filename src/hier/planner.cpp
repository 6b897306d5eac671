#include "hier/planner.h"

#include <bit>
#include <limits>

namespace collgpu::hier {
namespace {

/// More lanes than this would only cut messages smaller.
constexpr int kMaxLanes = 16;

bool is_fused(const Choice& choice) {
  return choice.node->actors >= Actors::many && choice.network == nullptr && !choice.in_islands;
}

/// Tiles of whole pieces keep every actor's or lane's share equal and aligned.
uint64_t tile_granule(const Choice& choice, int actors) {
  if (!is_fused(choice)) {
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
  if (algorithm.actors == Actors::one) {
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
  // Past this, a round's scratch no longer stays in the L2 cache.
  const uint64_t round_bytes = gpus.cache_bytes * 3 / 5 / tiles;
  const uint64_t smallest = round_up(2 * KiB, granule);
  const uint64_t most_blocks =
      bytes <= kShortCallBytes ? std::max(1, gpus.gpu_blocks / 4) : kMaxKernelChannels;
  const auto channels = static_cast<int>(
      std::min({divide_up(bytes, smallest), most_blocks,
                static_cast<uint64_t>(std::min(gpus.resident_blocks, gpus.most_blocks))}));
  const uint64_t tile =
      std::min(largest_tile(algorithm.scratch, channels, tiles, granule), round_bytes / channels);
  // A packet's flag tells nothing of when it has been read, so packets serve one round only.
  if (tile == 0 || (algorithm.scratch == Buffer::packets && tile * channels < bytes)) {
    return {};
  }
  return {{tile, channels}};
}

} // namespace

Tiling TileBounds::cut(uint64_t bytes, uint64_t granule) const {
  const uint64_t fewest = divide_up(bytes, tile);
  const uint64_t tiles = fewest <= uint64_t(channels) ? fewest : round_up(fewest, channels);
  Tiling tiling{bytes, round_up(divide_up(bytes, tiles), granule), channels};
  tiling.channels = static_cast<int>(std::min<uint64_t>(channels, tiling.tiles()));
  return tiling;
}

std::string Choice::name() const {
  std::string text(node->name);
  return network == nullptr ? text : text.append("+").append(network->name);
}

std::string Choice::detail() const {
  if (!uses_kernels()) {
    return "through host memory";
  }
  return std::string("kernels") + (direct() ? ", straight to the outputs" : "") +
         (in_islands ? ", islands" : "") + (gpudirect ? ", GPUDirect" : "");
}

Forced Planner::forced_for(uint64_t bytes) const {
  Forced forced = forced_.text() == "auto" ? tuning_.best_for(hierarchy_, bytes) : forced_;
  if (hierarchy_.nodes() == 1 && forced.node.empty() && forced.network == "ring") {
    forced.node = "gpu_ring";
  }
  return forced;
}

uint64_t size_class(uint64_t bytes) {
  return round_up(bytes, std::max(kGranule, std::bit_floor(bytes) / 4));
}

Team Planner::team_of(const Choice& choice, int node, const NodeGpus& gpus) const {
  return choice.delegates ? Team::one_per_gpu(gpus.gpu_of)
                          : Team::of_every_rank(hierarchy_.node_size(node));
}

Plan Planner::plan(const Choice& choice, int rank, const NodeGpus& gpus, uint64_t bytes) const {
  const int node = hierarchy_.node_of(rank);
  const int me = hierarchy_.local_rank_of(rank);
  const Team team = team_of(choice, node, gpus);
  TileBounds bounds = choice.bounds;
  if (is_fused(choice)) { // Spread over all the blocks, however small that makes the tiles.
    bounds.tile = std::min(bounds.tile, divide_up(bytes, bounds.channels));
  }

  Plan plan{.tiling = bounds.cut(bytes, tile_granule(choice, team.size())),
            .programs = {},
            .fused = is_fused(choice),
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
    choice.node->write(program, {hierarchy_, node, me, team, gpus, plan.tiling,
                                 choice.node->scratch, choice.direct(), choice.network,
                                 choice.gpudirect, choice.lanes, variant, island_heads});
    plan.programs.push_back(std::move(program).finish());
  }
  return plan;
}

std::optional<double> Planner::predict_on(int node, const Choice& choice, const NodeGpus& gpus,
                                          CallFacts facts, uint64_t bytes) const {
  const Team team = team_of(choice, node, gpus);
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
                  .lanes = choice.lanes,
                  .network_hops = choice.network ? choice.network->hops(hierarchy_.nodes()) : 0},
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
    // A kernel that waits for another on a time-sliced GPU stalls for whole slices.
    const bool work_together = actors > 1 && (needs_lanes || delegates || !gpus.time_sliced);
    switch (algorithm.actors) {
    case Actors::one:
      return actors == 1;
    case Actors::ring:
      return work_together && actors == gpu_count && !gpus.rings.empty() &&
             2 * actors + Job::kPhasesAway < kPhases;
    case Actors::many_direct:
      return work_together && one_island && facts.mapping == Mapping::reused;
    default:
      return work_together;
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
      if (single_node && (algorithm.lanes == kLanePerRank || choice.in_islands)) {
        choice.lanes = choice.in_islands ? std::min(node_size, kMaxLanes) : node_size;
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
  const std::vector<Choice> all = candidates(node, gpus, facts, size, choose_network(size));
  const Forced forced = forced_for(size);
  // A forced algorithm that cannot serve the call leaves the choice to the model.
  const auto rank = [&](const Choice& choice) {
    return std::pair(choice.node->name != forced.node, choice.microseconds);
  };
  return *std::min_element(all.begin(), all.end(),
                           [&](const Choice& a, const Choice& b) { return rank(a) < rank(b); });
}

} // namespace collgpu::hier
