#include "hier/choice.h"

#include "hier/cost_model.h"
#include "hier/flows/route.h"

#include <stdexcept>

namespace collgpu::hier {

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

// Ranks that share a GPU and have mappings do better to delegate, as long as one process can reach
// all their buffers at full speed. Reads across PCIe are slow.
bool Choice::has_mappings(const NodeGpus& gpus, CallFacts facts, uint64_t bytes) const {
  if (!direct()) {
    return true;
  }
  const uint64_t ranks = gpus.gpu_of.size();
  const uint64_t gpu_count = Team::one_per_gpu(gpus.gpu_of).size();
  const bool outreaches = !spans_nodes() && 2 * (ranks / gpu_count - 1) * bytes > kMappedReach;
  return (delegates || gpu_count == ranks || outreaches) &&
         (reads_peers() ? facts.mapping == Mapping::reused_with_inputs && !gpus.uses_pcie()
                        : facts.mapping >= Mapping::reused);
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
