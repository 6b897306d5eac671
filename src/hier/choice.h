// What a planner has chosen for a call, and the rules that hold for every planner's choices.
#pragma once

#include "hier/algorithm.h"
#include "hier/cost_model.h"
#include "hier/shape.h"

#include <array>

namespace collgpu::hier {

struct Route;

/// More lanes than this would only cut messages smaller.
constexpr int kMaxLanes = 16;
/// Enough for the host to keep every leg of a tile's way busy.
constexpr int kSteppedChannels = 4;

/// Bounds on a tiling. They suit every size in a size class.
struct TileBounds {
  uint64_t tile = 0;
  int channels = 1;

  /// Equal tiles in whole rounds, as far as `granule` allows.
  [[nodiscard]] Tiling cut(uint64_t bytes, uint64_t granule) const;
};

/// The ranks of a node agree on this. Nodes may differ in everything but the network's part.
struct Choice {
  const NodeAlgorithm* node = nullptr;
  bool delegates = false; ///< One rank acts for all those on its GPU, by mapping their buffers.
  const NetworkAlgorithm* network = nullptr;
  int lanes = 1;
  TileBounds bounds;
  const Route* route = nullptr; ///< In place of `network`, in a plan that is made of flows.
  bool gpudirect = false;
  bool in_islands = false; ///< The node's islands meet in host memory.
  bool stepped = false;    ///< The host steps through it, even if it could be one kernel.
  double microseconds = 0; ///< Predicted.

  [[nodiscard]] bool uses_kernels() const { return node->actors != Actors::none; }
  [[nodiscard]] bool direct() const { return node->actors >= Actors::many_direct; }
  [[nodiscard]] bool reads_peers() const { return node->actors == Actors::many_mapped; }
  [[nodiscard]] bool maps_buffers() const { return delegates || direct(); }
  [[nodiscard]] bool spans_nodes() const { return network != nullptr || route != nullptr; }
  /// Whether a GPU has the kernels of one rank only, however many share it.
  [[nodiscard]] bool has_one_actor_a_gpu(Shape shape) const {
    const bool root_moves_all =
        shape.reduces() ? reads_peers() : direct() && shape.collective != Collective::gather;
    return delegates || (shape.has_root() && root_moves_all && lanes == 1 && !spans_nodes());
  }
  /// Otherwise the node's inputs are combined one by one, in the order of the ranks.
  [[nodiscard]] bool sums_in_groups(int actors) const {
    return node->actors == Actors::ring || in_islands || (delegates && actors > 1);
  }
  [[nodiscard]] bool fused() const {
    return node->actors >= Actors::many && !spans_nodes() && !in_islands && !stepped;
  }
  /// Whether short waves are launched before their sources are ready. A running kernel might not
  /// see a NIC's writes, and direct plans hardly wait.
  [[nodiscard]] bool launches_early(const Plan& plan, bool time_sliced) const {
    return !plan.fused && plan.tiling.tiles() == 1 && !gpudirect && !direct() && !time_sliced;
  }
  /// Within a node. Where the ranks' kernels take turns, each wave costs a context switch.
  [[nodiscard]] int stepped_channels(const NodeGpus& gpus) const {
    return uses_kernels() && gpus.time_sliced && !delegates ? 1 : kSteppedChannels;
  }
  [[nodiscard]] Team team(int node_size, const NodeGpus& gpus) const {
    return delegates ? Team::one_per_gpu(gpus.gpu_of) : Team::of_every_rank(node_size);
  }
  /// Building a team for every candidate would double the time to choose.
  [[nodiscard]] int team_size(int node_size, const NodeGpus& gpus) const {
    return delegates ? gpus.count() : node_size;
  }
  /// Whether the node has what this needs, for buffers of up to `bytes`. Each planner asks for
  /// more.
  [[nodiscard]] bool suits(const NodeGpus& gpus, CallFacts facts, uint64_t bytes) const;
  /// Whether the bounds serve blocks of that length. A packet's flag tells nothing of when it has
  /// been read, so packets serve one round only.
  [[nodiscard]] bool can_cut(uint64_t bytes) const {
    return bounds.tile != 0 &&
           (node->scratch != Buffer::packets || bytes <= bounds.tile * bounds.channels);
  }
  /// A fused plan is spread over all its thread blocks, however small that makes the tiles.
  [[nodiscard]] Tiling cut(uint64_t bytes, uint64_t granule) const;
  /// What the data pass through, as in the report.
  [[nodiscard]] std::string detail() const;
  /// As in the report: "one_shot", or "two_shot+ring" on several nodes.
  [[nodiscard]] std::string name() const;
};

/// The plain choice, the same with GPUDirect, and the same with delegation.
std::array<Choice, 3> variants_of(const Choice& plain);

/// What the cost model needs to know of the `plan` that was written for `rank`.
Circumstances circumstances_of(const Choice& choice, const Plan& plan, const Hierarchy& hierarchy,
                               int rank, const NodeGpus& gpus, CallFacts facts, Shape shape);

/// The smallest size that stands for `bytes` when choosing. There are four to a doubling.
uint64_t size_class(uint64_t bytes);

/// The fastest, unless one has the `forced` name. A forced algorithm that cannot serve the call is
/// not among the candidates, which leaves the choice to the model.
Choice best_of(const std::vector<Choice>& candidates, std::string_view forced);

} // namespace collgpu::hier
