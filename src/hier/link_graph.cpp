#include "hier/link_graph.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace collgpu::hier {
namespace {

/// Each ring runs as a kernel of its own.
constexpr size_t kMostRings = 8;

/// Searches for a cycle through all the GPUs, over edges that have `rate` to spare.
class RingSearch {
public:
  RingSearch(const std::vector<std::vector<int>>& spare, int rate) : spare_(spare), rate_(rate) {}

  /// Empty if there is none, or none within a bounded search.
  std::vector<int> find() {
    path_ = {0};
    return extend() ? path_ : std::vector<int>{};
  }

private:
  bool extend() {
    const std::vector<int>& from_last = spare_[path_.back()];
    if (path_.size() == spare_.size()) {
      return from_last[0] >= rate_;
    }
    // The widest edges first, which leaves the most for later rings.
    std::vector<int> next = first_ranks(static_cast<int>(spare_.size()));
    std::stable_sort(next.begin(), next.end(),
                     [&](int a, int b) { return from_last[a] > from_last[b]; });
    for (const int gpu : next) {
      if (from_last[gpu] >= rate_ && std::find(path_.begin(), path_.end(), gpu) == path_.end() &&
          --budget_ > 0) {
        path_.push_back(gpu);
        if (extend()) {
          return true;
        }
        path_.pop_back();
      }
    }
    return false;
  }

  const std::vector<std::vector<int>>& spare_;
  int rate_;
  int budget_ = 20000;
  std::vector<int> path_;
};

/// Rings over links of at least the kind `least`, in both directions, as many as the links carry.
std::vector<std::vector<int>> find_rings(const NodeGpus& gpus, const std::vector<int>& leaders,
                                         LinkKind least) {
  std::vector<std::vector<int>> spare;
  std::set<int, std::greater<>> rates;
  for (const int from : leaders) {
    std::vector<int>& row = spare.emplace_back();
    for (const int to : leaders) {
      row.push_back(from != to && gpus.link(from, to).kind >= least ? gpus.link(from, to).rate : 0);
      rates.insert(row.back());
    }
  }
  rates.erase(0);
  // A GPU has one PCIe link for all its peers, so there a single ring over the best paths is all
  // that helps. NVLinks are counted in units of the narrowest.
  const bool on_pcie = least == LinkKind::pcie;
  std::vector<std::vector<int>> rings;
  for (auto rate = on_pcie || rates.empty() ? rates.begin() : std::prev(rates.end());
       rate != rates.end() && rings.empty(); ++rate) {
    for (std::vector<int> ring;
         rings.size() < kMostRings && !(ring = RingSearch(spare, *rate).find()).empty();) {
      rings.push_back(ring);
      if (on_pcie || ring.size() == 2) {
        break;
      }
      rings.emplace_back(ring.rbegin(), ring.rend());
      for (size_t i = 0; i < ring.size(); ++i) {
        const int next = ring[(i + 1) % ring.size()];
        spare[ring[i]][next] -= *rate;
        spare[next][ring[i]] -= *rate;
      }
    }
  }
  return rings;
}

} // namespace

void lay_out(NodeGpus& gpus) {
  const std::vector<int> ranks = first_ranks(static_cast<int>(gpus.gpu_of.size()));
  for (const int a : ranks) {
    for (const int b : ranks) {
      PeerLink& there = gpus.links[a * ranks.size() + b];
      const PeerLink back = gpus.link(b, a);
      there = std::tie(back.kind, back.rate) < std::tie(there.kind, there.rate) ? back : there;
    }
  }

  // Every rank of an island reaches every other. A rank joins the first island where that holds.
  gpus.island_of.clear();
  for (const int rank : ranks) {
    const auto excludes = [&](int island) {
      return std::any_of(ranks.begin(), ranks.begin() + rank, [&](int member) {
        return gpus.island_of[member] == island && gpus.link(rank, member).kind == LinkKind::none;
      });
    };
    int island = 0;
    while (excludes(island)) {
      ++island;
    }
    gpus.island_of.push_back(island);
  }

  const std::vector<int> leaders = Team::one_per_gpu(gpus.gpu_of).actors;
  gpus.rings.clear();
  if (leaders.size() > 1 && gpus.link(leaders[0], leaders[1]).kind != LinkKind::nvswitch) {
    gpus.rings = find_rings(gpus, leaders, LinkKind::nvlink);
  }
  if (leaders.size() > 1 && gpus.rings.empty()) { // Behind any switch, one ring fills the link.
    gpus.rings = find_rings(gpus, leaders, LinkKind::pcie);
  }
}

NodeGpus model_node(const Topology& topology, Distance p2p_limit, Distance gpudirect_limit) {
  NodeGpus gpus{.gpu_of = first_ranks(static_cast<int>(topology.gpus.size())),
                .resident_blocks = 264,
                .cache_bytes = 50 << 20,
                .gpu_blocks = 264,
                .gpudirect = !topology.nics.empty()};
  for (const int from : gpus.gpu_of) {
    for (const int to : gpus.gpu_of) {
      gpus.links.push_back(from == to ? PeerLink{} : topology.link(from, to, p2p_limit));
    }
    for (const int nic : topology.nics_of(from)) {
      gpus.gpudirect &= topology.gpus[from].to_nics[nic] <= gpudirect_limit;
    }
  }
  lay_out(gpus);
  return gpus;
}

} // namespace collgpu::hier
