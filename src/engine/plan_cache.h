// A communicator's recent choices and plans.
#pragma once

#include "engine/narration.h"
#include "hier/flows/planner.h"
#include "hier/planner.h"

#include <map>
#include <memory>

namespace collgpu::engine {

struct Recipe {
  hier::Choice choice;
  hier::Plan plan;
  hier::Team team;
};

class PlanCache {
public:
  PlanCache(const hier::Hierarchy& hierarchy, int rank, hier::Forced forced, hier::Machine machine,
            const hier::Tuning& tuning, const Narration& narration);

  /// A recipe stays in the cache while anyone else holds it, as a persistent request does.
  std::shared_ptr<const Recipe> find(hier::CallFacts facts, const hier::Shape& shape);
  void set_gpus(hier::NodeGpus gpus);

private:
  using Key = std::pair<hier::Shape, hier::CallFacts>;

  Recipe write(hier::CallFacts facts, const hier::Shape& shape);

  const hier::Hierarchy& hierarchy_;
  const Narration& narration_;
  int rank_;
  bool allreduce_by_flows_;
  hier::Planner allreduces_;
  hier::FlowPlanner flows_;
  hier::NodeGpus gpus_;
  std::map<Key, hier::Choice> choices_; ///< By size class, so there are few.
  std::map<Key, std::shared_ptr<const Recipe>> recipes_;
  size_t held_elsewhere_ = 0;
};

} // namespace collgpu::engine
