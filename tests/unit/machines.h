// Modelled jobs for the tests of plans.
#pragma once

#include "engine/lowering.h"
#include "hier/link_graph.h"
#include "hier/planner.h"
#include "tests/unit/checker.h"

namespace collgpu::test {

constexpr hier::CallFacts kOnDevice{hier::Residence::device, hier::Mapping::reused_with_inputs};

template <class NodeOf> hier::Hierarchy place_ranks(int ranks, NodeOf node_of) {
  std::vector<uint64_t> keys;
  for (const int rank : hier::first_ranks(ranks)) {
    keys.push_back(node_of(rank));
  }
  return hier::Hierarchy(keys);
}

inline hier::Hierarchy cluster(int nodes, int ranks_per_node) {
  return place_ranks(nodes * ranks_per_node, [&](int rank) { return rank / ranks_per_node; });
}

/// Local ranks take the GPUs in turn, under MPS.
inline hier::NodeGpus node_with(int gpus, int ranks) {
  const int sharers = (ranks + gpus - 1) / gpus;
  hier::NodeGpus node{.gpu_of = {},
                      .resident_blocks = 264 / sharers,
                      .cache_bytes = 50 * hier::MiB / sharers,
                      .gpu_blocks = 264};
  for (const int rank : hier::first_ranks(ranks)) {
    node.gpu_of.push_back(rank % gpus);
  }
  node.gpudirect = true;
  node.links.resize(static_cast<size_t>(ranks) * ranks);
  lay_out(node);
  return node;
}

/// Links two GPUs by PCIe if `reach` says so, and otherwise not at all.
template <class Reach> hier::NodeGpus rewire(hier::NodeGpus node, Reach reach) {
  for (size_t pair = 0; pair < node.links.size(); ++pair) {
    const int from = node.gpu_of[pair / node.gpu_of.size()];
    const int to = node.gpu_of[pair % node.gpu_of.size()];
    if (from != to) {
      node.links[pair] = reach(from, to) ? hier::PeerLink{hier::LinkKind::pcie, 32}
                                         : hier::PeerLink{hier::LinkKind::none, 0};
    }
  }
  lay_out(node);
  return node;
}

/// `choices` and `gpus` are by node.
inline std::vector<RankPlan> plan_all(const hier::Hierarchy& hierarchy,
                                      const std::vector<hier::Choice>& choices,
                                      const std::vector<hier::NodeGpus>& gpus, uint64_t bytes) {
  const hier::Planner planner(hierarchy, {}, engine::fits_kernel);
  std::vector<RankPlan> plans;
  for (const int rank : hier::first_ranks(hierarchy.ranks())) {
    const int node = hierarchy.node_of(rank);
    plans.push_back({planner.plan(choices[node], rank, gpus[node], bytes),
                     choices[node].uses_kernels(), gpus[node].count() == 1});
  }
  return plans;
}

} // namespace collgpu::test
