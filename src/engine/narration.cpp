#include "engine/narration.h"

#include <cstdio>
#include <set>

namespace collgpu::engine {
namespace {

// In the order of their enumerations.
constexpr std::array kCollectives{"allreduce", "reduce",       "reduce_scatter", "scan",
                                  "exscan",    "reduce_local", "bcast",          "allgather",
                                  "gather",    "scatter",      "alltoall"};
constexpr std::array kLinks{"no link", "PCIe", "NVLink", "NVSwitch"};

} // namespace

void Narration::tell_of_nodes() const {
  if (is_on_ && rank_ == 0) {
    say("awake; nodes: " + std::to_string(hierarchy_.nodes()) + ", each with " +
        std::to_string(hierarchy_.smallest_node_size()) + " to " +
        std::to_string(hierarchy_.largest_node_size()) + " ranks");
  }
}

void Narration::tell_of_gpus(const Fabric& fabric) const {
  if (!is_on_ || hierarchy_.local_rank_of(rank_) != 0) {
    return;
  }
  const std::string node = "node " + std::to_string(hierarchy_.node_of(rank_));
  if (!fabric.usable()) {
    say(node + ": kernels cannot be used; P2P: no");
    return;
  }
  const hier::NodeGpus& gpus = fabric.gpus();
  const std::set<int> firsts(gpus.gpu_of.begin(), gpus.gpu_of.end());
  std::set<hier::LinkKind> kinds;
  for (const int from : firsts) {
    for (const int to : firsts) {
      if (from != to) {
        kinds.insert(gpus.link(from, to).kind);
      }
    }
  }
  std::string links;
  for (const hier::LinkKind kind : kinds) {
    links.append(links.empty() ? "" : " and ").append(kLinks.at(static_cast<size_t>(kind)));
  }
  say(node + ": GPUs: " + std::to_string(firsts.size()) +
      (gpus.time_sliced ? ", time-sliced" : "") + "; P2P: " +
      (links.empty() ? "not needed" : links) + "; islands: " + std::to_string(gpus.islands()) +
      "; rings: " + std::to_string(gpus.rings.size()) + "; mappings kept: " +
      (fabric.awaits_hooks()                       ? "not yet"
       : fabric.mapping() == hier::Mapping::cached ? "yes"
                                                   : "no") +
      "; GPUDirect: " + (gpus.gpudirect ? "yes" : "no"));
}

void Narration::tell_of_choice(const hier::Shape& shape, const hier::Choice& choice) const {
  if (is_on_ && rank_ == 0) {
    say(kCollectives.at(static_cast<size_t>(shape.collective)) +
        (shape.ragged ? " (v, w)" : " of up to " + std::to_string(shape.bytes) + " bytes") + ": " +
        choice.name() + ", " + choice.detail());
  }
}

void Narration::say(const std::string& text) const {
  (void)std::fprintf(stderr, "coll-gpu, %d ranks: %s\n", hierarchy_.ranks(), text.c_str());
}

} // namespace collgpu::engine
