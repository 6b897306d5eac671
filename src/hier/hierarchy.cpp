#include "hier/hierarchy.h"

#include "hier/plan.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace collgpu::hier {
namespace {

/// Sorts indices into groups of equal key, numbered in order of first appearance.
template <class Key>
void group(std::span<const Key> keys, std::vector<int>& group_of,
           std::vector<std::vector<int>>& members) {
  std::unordered_map<Key, int> numbers;
  for (const Key key : keys) {
    const auto [entry, is_new] = numbers.try_emplace(key, static_cast<int>(members.size()));
    if (is_new) {
      members.emplace_back();
    }
    members[entry->second].push_back(static_cast<int>(group_of.size()));
    group_of.push_back(entry->second);
  }
}

} // namespace

Hierarchy::Hierarchy(std::span<const uint64_t> node_key_of_rank)
    : smallest_(static_cast<int>(node_key_of_rank.size())) {
  group(node_key_of_rank, node_of_, members_);
  for (int node = 0; node < nodes(); ++node) {
    smallest_ = std::min(smallest_, node_size(node));
    largest_ = std::max(largest_, node_size(node));
  }
}

Hierarchy Hierarchy::runs() const {
  std::vector<uint64_t> run_of(node_of_.size());
  for (int rank = 1; rank < ranks(); ++rank) {
    run_of[rank] = run_of[rank - 1] + (node_of(rank) != node_of(rank - 1) ? 1 : 0);
  }
  return Hierarchy(run_of);
}

int Hierarchy::local_rank_of(int rank) const {
  const std::vector<int>& members = members_[node_of(rank)];
  return static_cast<int>(std::lower_bound(members.begin(), members.end(), rank) - members.begin());
}

int NodeGpus::count() const {
  int distinct = 0;
  for (auto gpu = gpu_of.begin(); gpu != gpu_of.end(); ++gpu) {
    distinct += std::find(gpu_of.begin(), gpu, *gpu) == gpu ? 1 : 0;
  }
  return distinct;
}

int NodeGpus::islands() const {
  return island_of.empty() ? 1 : 1 + *std::max_element(island_of.begin(), island_of.end());
}

bool NodeGpus::uses_pcie() const {
  const size_t ranks = gpu_of.size();
  for (size_t pair = 0; pair < links.size(); ++pair) {
    if (links[pair].kind == LinkKind::pcie && island_of[pair / ranks] == island_of[pair % ranks]) {
      return true;
    }
  }
  return false;
}

int NodeGpus::blocks_for(uint64_t wanted, uint64_t bytes) const {
  const int allowed = bytes <= kShortCallBytes ? std::max(1, gpu_blocks / 4) : kMaxKernelChannels;
  return static_cast<int>(
      std::min<uint64_t>(wanted, std::min({allowed, resident_blocks, most_blocks})));
}

Team Team::of_every_rank(int node_size) { return one_per_gpu(first_ranks(node_size)); }

Team Team::one_per_gpu(std::span<const int> gpu_of) {
  Team team;
  group(gpu_of, team.actor_of, team.served);
  for (const std::vector<int>& ranks : team.served) {
    team.actors.push_back(ranks.front());
  }
  return team;
}

std::vector<int> first_ranks(int count) {
  std::vector<int> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

} // namespace collgpu::hier
