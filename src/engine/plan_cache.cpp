#include "engine/plan_cache.h"

#include "base/float_modes.h"
#include "engine/lowering.h"

namespace collgpu::engine {

PlanCache::PlanCache(const hier::Hierarchy& hierarchy, int rank, hier::Forced forced,
                     hier::Machine machine, const hier::Tuning& tuning, const Narration& narration)
    : hierarchy_(hierarchy), narration_(narration), rank_(rank),
      allreduce_by_flows_(forced.rank_order && hierarchy.nodes() > 1),
      allreduces_(hierarchy, forced, fits_kernel, machine, tuning),
      flows_(hierarchy, forced, fits_kernel, allreduces_.machine()) {}

std::shared_ptr<const Recipe> PlanCache::find(hier::CallFacts facts, const hier::Shape& shape) {
  const Key key{shape, facts};
  if (const auto known = recipes_.find(key); known != recipes_.end()) {
    return known->second;
  }
  // Programs repeat a few sizes, or never repeat one; and a plan takes microseconds to write.
  constexpr size_t kMostRecipes = 64;
  if (recipes_.size() >= held_elsewhere_ + kMostRecipes) {
    std::erase_if(recipes_, [](const auto& entry) { return entry.second.use_count() == 1; });
    held_elsewhere_ = recipes_.size();
  }
  return recipes_[key] = std::make_shared<const Recipe>(write(facts, shape));
}

Recipe PlanCache::write(hier::CallFacts facts, const hier::Shape& shape) {
  const base::StandardFloatModes modes; // All ranks must predict the same times.
  const int node = hierarchy_.node_of(rank_);
  const bool by_flows = shape.collective != hier::Collective::allreduce || allreduce_by_flows_;
  const Key key{flows_.class_of(shape, node), facts};
  auto chosen = choices_.find(key);
  if (chosen == choices_.end()) {
    chosen = choices_
                 .emplace(key, by_flows ? flows_.choose(node, gpus_, facts, shape)
                                        : allreduces_.choose(node, gpus_, facts, shape.bytes))
                 .first;
    narration_.tell_of_choice(key.first, chosen->second);
  }
  const hier::Choice& choice = chosen->second;
  return {choice,
          by_flows ? flows_.plan(choice, rank_, gpus_, facts, shape)
                   : allreduces_.plan(choice, rank_, gpus_, shape.bytes),
          choice.team(hierarchy_.node_size(node), gpus_)};
}

void PlanCache::set_gpus(hier::NodeGpus gpus) {
  gpus_ = std::move(gpus);
  choices_.clear();
  recipes_.clear();
  held_elsewhere_ = 0;
}

} // namespace collgpu::engine
