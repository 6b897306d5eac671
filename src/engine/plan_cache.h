// A communicator's recent choices and plans.
#pragma once

#include "hier/planner.h"

#include <map>
#include <string>

namespace collgpu::engine {

struct Recipe {
  hier::Choice choice;
  hier::Plan plan;
  hier::Team team;
};

class PlanCache {
public:
  PlanCache(hier::Planner planner, const hier::Hierarchy& hierarchy, int rank)
      : planner_(std::move(planner)), rank_(rank), node_(hierarchy.node_of(rank)) {}

  /// Valid until the next call of either function.
  const Recipe& find(hier::CallFacts facts, uint64_t bytes);
  void set_gpus(hier::NodeGpus gpus);

private:
  using Key = std::tuple<uint64_t, hier::Residence, hier::Mapping>;

  hier::Planner planner_;
  int rank_;
  int node_;
  hier::NodeGpus gpus_;
  std::map<Key, hier::Choice> choices_; ///< By size class, so there are few.
  std::map<Key, Recipe> recipes_;
};

} // namespace collgpu::engine
