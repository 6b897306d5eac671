#include "engine/plan_cache.h"

namespace collgpu::engine {

const Recipe& PlanCache::find(hier::CallFacts facts, uint64_t bytes) {
  const Key key{bytes, facts.residence, facts.mapping};
  if (const auto known = recipes_.find(key); known != recipes_.end()) {
    return known->second;
  }
  const Key class_key{hier::size_class(bytes), facts.residence, facts.mapping};
  auto chosen = choices_.find(class_key);
  if (chosen == choices_.end()) {
    chosen = choices_.emplace(class_key, planner_.choose(node_, gpus_, facts, bytes)).first;
  }
  // Programs repeat a few sizes, or never repeat one; and a plan takes microseconds to write.
  constexpr size_t kMostRecipes = 32;
  if (recipes_.size() == kMostRecipes) {
    recipes_.clear();
  }
  const hier::Choice& choice = chosen->second;
  return recipes_
      .emplace(key, Recipe{choice, planner_.plan(choice, rank_, gpus_, bytes),
                           planner_.team_of(choice, node_, gpus_)})
      .first->second;
}

void PlanCache::set_gpus(hier::NodeGpus gpus) {
  gpus_ = std::move(gpus);
  choices_.clear();
  recipes_.clear();
}

} // namespace collgpu::engine
