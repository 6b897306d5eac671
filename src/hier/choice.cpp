#include "hier/choice.h"

#include "hier/flows/route.h"

#include <stdexcept>

namespace collgpu::hier {
namespace {

// Ranks that share a GPU and have mappings do better to delegate, as long as one process can reach
// all their buffers at full speed. Reads across PCIe are slow.
bool has_mappings(const Choice& choice, const NodeGpus& gpus, CallFacts facts, uint64_t bytes) {
  const uint64_t ranks = gpus.gpu_of.size();
  const uint64_t gpu_count = gpus.count();
  const bool outreaches =
      !choice.spans_nodes() && 2 * (ranks / gpu_count - 1) * bytes > kMappedReach;
  return (choice.delegates || gpu_count == ranks || outreaches) &&
         (choice.reads_peers() ? facts.mapping == Mapping::reused_with_inputs && !gpus.uses_pcie()
                               : facts.mapping >= Mapping::reused);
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
  return spans_nodes() ? text.append("+").append(route != nullptr ? route->name : network->name)
                       : text;
}

std::string Choice::detail() const {
  if (!uses_kernels()) {
    return "through host memory";
  }
  return std::string("kernels") +
         (reads_peers() ? ", straight between the buffers"
          : direct()    ? ", straight to the outputs"
                        : "") +
         (in_islands ? ", islands" : "") + (gpudirect ? ", GPUDirect" : "");
}

bool Choice::suits(const NodeGpus& gpus, CallFacts facts, uint64_t bytes) const {
  if (spans_nodes() && !node->spans_nodes) {
    return false;
  }
  if (!uses_kernels()) {
    return !delegates && !gpudirect;
  }
  const auto ranks = static_cast<int>(gpus.gpu_of.size());
  const int actors = team_size(ranks, gpus);
  if (facts.residence != Residence::device || (node->actors == Actors::one) != (actors == 1) ||
      (delegates && (facts.mapping == Mapping::impossible || actors == ranks)) ||
      (gpudirect && !(gpus.gpudirect && spans_nodes()))) {
    return false;
  }
  return (fused() || node->scratch != Buffer::packets) &&
         (!direct() || has_mappings(*this, gpus, facts, bytes));
}

Tiling Choice::cut(uint64_t bytes, uint64_t granule) const {
  const uint64_t tile =
      fused() ? std::min(bounds.tile, divide_up(bytes, bounds.channels)) : bounds.tile;
  return TileBounds{tile, bounds.channels}.cut(bytes, granule);
}

std::array<Choice, 3> variants_of(const Choice& plain) {
  std::array variants{plain, plain, plain};
  variants[1].gpudirect = true;
  variants[2].delegates = true;
  return variants;
}

Circumstances circumstances_of(const Choice& choice, const Plan& plan, const Hierarchy& hierarchy,
                               int rank, const NodeGpus& gpus, CallFacts facts, Shape shape) {
  const int me = hierarchy.local_rank_of(rank);
  Circumstances found{.facts = facts,
                      .local_rank = me,
                      .gpus = gpus,
                      .uses_kernels = choice.uses_kernels(),
                      .lanes = choice.lanes,
                      .network_hops = choice.network ? choice.network->hops(hierarchy.nodes()) : 0,
                      .launches_early = choice.launches_early(plan, gpus.time_sliced)};
  for (int other = 0; other < std::ssize(gpus.gpu_of); ++other) {
    if (other == me || gpus.gpu_of[other] != gpus.gpu_of[me]) {
      continue;
    }
    if (!choice.delegates) {
      ++found.gpu_users;
      continue;
    }
    const int its_rank = hierarchy.rank_at(hierarchy.node_of(rank), other);
    for (const Buffer buffer : {Buffer::input, Buffer::output}) {
      ++found.mapped_buffers;
      found.mapped_bytes += shape.blocks(buffer, its_rank, hierarchy.ranks()) * shape.bytes;
    }
  }
  return found;
}

uint64_t size_class(uint64_t bytes) {
  return round_up(bytes, std::max(kGranule, std::bit_floor(bytes) / 4));
}

Choice best_of(const std::vector<Choice>& candidates, std::string_view forced) {
  if (candidates.empty()) {
    throw std::runtime_error("the communicator has too many ranks for the scratch memory");
  }
  const auto rank = [&](const Choice& choice) {
    return std::pair(choice.node->name != forced,
                     discounted(choice.microseconds, choice.direct(), choice.reads_peers()));
  };
  return *std::min_element(candidates.begin(), candidates.end(),
                           [&](const Choice& a, const Choice& b) { return rank(a) < rank(b); });
}

} // namespace collgpu::hier
