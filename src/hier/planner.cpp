#include "hier/planner.h"

#include <bit>
#include <cctype>
#include <limits>
#include <sstream>
#include <stdexcept>

namespace collgpu::hier {
namespace {

/// More lanes than this would only cut messages smaller.
constexpr int kMaxLanes = 16;

template <class Algorithm>
std::string_view find_name(std::span<const Algorithm> table, std::string_view name) {
  for (const Algorithm& algorithm : table) {
    if (algorithm.name == name) {
      return algorithm.name;
    }
  }
  return {};
}

template <class Algorithm> std::string list_names(std::span<const Algorithm> table) {
  std::string names;
  for (size_t i = 0; i < table.size(); ++i) {
    if (find_name(table.first(i), table[i].name).empty()) {
      names.append(i == 0 ? "" : ", ").append(table[i].name);
    }
  }
  return names;
}

bool is_fused(const Choice& choice) {
  return choice.node->actors >= Actors::many && choice.network == nullptr;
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

/// Ways to tile a call that stays within the node.
std::vector<TileBounds> node_bounds(const Choice& choice, int actors, const NodeGpus& gpus,
                                    uint64_t bytes) {
  const NodeAlgorithm& algorithm = *choice.node;
  if (algorithm.actors == Actors::one) {
    return {{bytes, 1}};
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
  const auto channels = static_cast<int>(std::min<uint64_t>(
      {divide_up(bytes, smallest), static_cast<uint64_t>(gpus.resident_blocks), most_blocks}));
  const uint64_t tile =
      std::min(largest_tile(algorithm.scratch, channels, tiles, granule), round_bytes / channels);
  // A packet's flag tells nothing of when it has been read, so packets serve one round only.
  if (tile == 0 || (algorithm.scratch == Buffer::packets && tile * channels < bytes)) {
    return {};
  }
  return {{tile, channels}};
}

} // namespace

Forced Forced::parse(std::string_view text) {
  std::string words;
  for (const unsigned char letter : text) {
    const bool separates = letter == ',' || letter == '+';
    words += separates ? ' ' : letter == '-' ? '_' : static_cast<char>(std::tolower(letter));
  }
  Forced forced;
  std::istringstream stream(words);
  for (std::string word; stream >> word;) {
    const std::string_view node = find_name(node_algorithms(), word);
    const std::string_view network = find_name(network_algorithms(), word);
    if (!node.empty() && forced.node.empty()) {
      forced.node = node;
    } else if (!network.empty() && forced.network.empty()) {
      forced.network = network;
    } else if (word != "auto") {
      throw std::invalid_argument("expected auto, one of " + list_names(node_algorithms()) +
                                  " (within a node), one of " + list_names(network_algorithms()) +
                                  " (between nodes), or one of each joined by a comma");
    }
  }
  return forced;
}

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
  const int variants = choice.network == nullptr ? 1 : choice.network->variants;
  for (int variant = 0; variant < variants; ++variant) {
    ProgramBuilder program(me);
    choice.node->write(program, {hierarchy_, node, me, team, plan.tiling, choice.node->scratch,
                                 choice.direct(), choice.network, choice.lanes, variant});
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
                  .gpu_of = gpus.gpu_of,
                  .uses_kernels = choice.uses_kernels(),
                  .gpu_users = static_cast<int>(gpu_users),
                  .time_sliced = gpus.time_sliced,
                  .mapped_buffers = 2 * (static_cast<int>(busiest.size()) - 1),
                  .network_hops = choice.network ? choice.network->hops(hierarchy_.nodes()) : 0},
                 machine_);
}

std::vector<NetworkChoice> Planner::network_candidates(uint64_t bytes) const {
  std::vector<NetworkChoice> found;
  std::vector<int> lane_counts{1};
  if (hierarchy_.smallest_node_size() > 1) {
    lane_counts.push_back(std::min(hierarchy_.smallest_node_size(), kMaxLanes));
  }
  for (const NetworkAlgorithm& algorithm : network_algorithms()) {
    if (!forced_.network.empty() && algorithm.name != forced_.network) {
      continue;
    }
    for (const int lanes : lane_counts) {
      for (const int channels : {4, kMaxHostChannels}) {
        // Every node algorithm must fit. See Job::lane_data for the host scratch.
        const uint64_t slack = 4 * KiB;
        const uint64_t largest =
            std::min(lanes * largest_tile(Buffer::host_scratch, channels, lanes + 3, slack),
                     largest_tile(Buffer::device_scratch, channels, 2, slack));
        // Few channels for the longest messages, or many for a deep pipeline of shorter ones.
        const uint64_t smallest = std::max(channels == 4 ? largest : 16 * KiB, bytes / 512);
        for (uint64_t tile = largest; tile == largest || tile >= smallest; tile /= 3) {
          if (tile == largest || tile < bytes) {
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
  // Memory kinds differ between nodes and must not matter, so assume the path that all can take.
  const auto table = node_algorithms();
  const NodeAlgorithm* on_host = &*std::find_if(table.begin(), table.end(), [](const auto& row) {
    return row.actors == Actors::none && row.spans_nodes;
  });
  NetworkChoice best;
  double best_time = std::numeric_limits<double>::infinity();
  for (const NetworkChoice& network : network_candidates(bytes)) {
    const Choice choice{on_host, false, network.algorithm, network.lanes, network.bounds};
    // A ring of many nodes takes long even to write down.
    const auto rounds = static_cast<double>(network.bounds.cut(bytes, kGranule).rounds());
    if (rounds * network.algorithm->hops(hierarchy_.nodes()) * machine_.network.latency >
        best_time) {
      continue;
    }
    // Two neighbours between them play every algorithm's busiest part.
    const double time =
        std::max(*predict_on(1, choice, {}, {Residence::mixed}, bytes),
                 *predict_on(2 % hierarchy_.nodes(), choice, {}, {Residence::mixed}, bytes));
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
  const auto can_serve = [&](const NodeAlgorithm& algorithm, bool delegates) {
    if (!single_node && !algorithm.spans_nodes) {
      return false;
    }
    if (algorithm.actors == Actors::none) {
      return !delegates;
    }
    if (facts.residence != Residence::device ||
        (delegates && (facts.mapping == Mapping::impossible || gpu_count == node_size))) {
      return false;
    }
    if (algorithm.actors == Actors::many_direct && facts.mapping != Mapping::reused) {
      return false;
    }
    const int actors = delegates ? gpu_count : node_size;
    // A kernel that waits for another on a time-sliced GPU stalls for whole slices.
    const bool stalls = single_node && !delegates && gpus.time_sliced;
    return algorithm.actors == Actors::one ? actors == 1 : actors > 1 && !stalls;
  };

  std::vector<Choice> found;
  for (const NodeAlgorithm& algorithm : node_algorithms()) {
    for (const bool delegates : {false, true}) {
      if (!can_serve(algorithm, delegates)) {
        continue;
      }
      const int own_lanes = algorithm.lanes == kLanePerRank ? node_size : algorithm.lanes;
      Choice choice{&algorithm, delegates, network.algorithm,
                    single_node ? own_lanes : network.lanes, network.bounds};
      const int actors = delegates ? gpu_count : node_size;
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
  const std::vector<Choice> all = candidates(node, gpus, facts, size, choose_network(size));
  // A forced algorithm that cannot serve the call leaves the choice to the model.
  const auto rank = [&](const Choice& choice) {
    return std::pair(choice.node->name != forced_.node, choice.microseconds);
  };
  return *std::min_element(all.begin(), all.end(),
                           [&](const Choice& a, const Choice& b) { return rank(a) < rank(b); });
}

} // namespace collgpu::hier
