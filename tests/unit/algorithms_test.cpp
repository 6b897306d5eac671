// Every algorithm, at every number of ranks from 1 to 64, passes the checker.
#include "tests/unit/machines.h"

#include <gtest/gtest.h>

#include <set>

namespace collgpu::test {
namespace {

using namespace hier;

/// Checks every choice for a size. Nodes take different candidates, as they may in a real call.
void check_all(const Hierarchy& hierarchy, int gpus_per_node, uint64_t bytes,
               const std::vector<NetworkChoice>& networks, std::set<const void*>& rows,
               int gpus_per_island = 0, bool time_sliced = false) {
  const Planner planner(hierarchy, {}, engine::fits_kernel);
  std::vector<NodeGpus> gpus;
  for (const int node : first_ranks(hierarchy.nodes())) {
    gpus.push_back(node_with(gpus_per_node, hierarchy.node_size(node)));
    gpus.back().time_sliced = time_sliced;
    if (gpus_per_island != 0) {
      gpus.back() = rewire(
          gpus.back(), [&](int a, int b) { return a / gpus_per_island == b / gpus_per_island; });
    }
  }
  for (const NetworkChoice& network : networks) {
    std::vector<std::vector<Choice>> candidates;
    size_t most = 0;
    for (const int node : first_ranks(hierarchy.nodes())) {
      candidates.push_back(
          planner.candidates(node, gpus[node], kOnDevice, size_class(bytes), network));
      most = std::max(most, candidates.back().size());
    }
    for (size_t turn = 0; turn < most; ++turn) {
      std::vector<Choice> choices;
      for (const std::vector<Choice>& own : candidates) {
        choices.push_back(own[(turn + choices.size()) % own.size()]);
        rows.insert({choices.back().node, choices.back().network});
      }
      const bool grouped = (choices[0].delegates && gpus_per_node > 1) || choices[0].in_islands ||
                           choices[0].node->actors == Actors::ring;
      const CallModel expectations{.in_place = (turn + hierarchy.ranks() + bytes / 4) % 2 == 0,
                                   .rank_order = hierarchy.nodes() == 1 && !grouped};
      ASSERT_EQ(find_fault(hierarchy, plan_all(hierarchy, choices, gpus, bytes), expectations), "")
          << choices[0].name() << " on " << hierarchy.ranks() << " ranks, " << hierarchy.nodes()
          << " nodes, " << gpus_per_node << " GPUs a node, " << bytes << " bytes, turn " << turn;
    }
  }
}

TEST(Algorithms, AreRightWithinANode) {
  std::set<const void*> rows;
  for (int ranks = 1; ranks <= 64; ++ranks) {
    for (const int gpus : std::set{1, std::min(3, ranks), ranks}) {
      for (const uint64_t bytes : {uint64_t{4}, 100 * KiB + 8, 30 * MiB + 12}) {
        if (bytes > MiB && ranks > 9 && ranks != 16) {
          continue; // Many rounds of many ranks take long and add nothing.
        }
        check_all(cluster(1, ranks), gpus, bytes, {{}}, rows);
        if (gpus == 1 && ranks <= 16) {
          check_all(cluster(1, ranks), gpus, 5 * bytes, {{}}, rows, 0, true);
        }
      }
    }
  }
  for (const NodeAlgorithm& row : node_algorithms()) {
    EXPECT_TRUE(rows.contains(&row)) << row.name << " was never checked";
  }
}

TEST(Algorithms, AreRightAcrossEvenUnevenAndInterleavedNodes) {
  std::set<const void*> rows;
  for (int ranks = 2; ranks <= 64; ++ranks) {
    for (const Hierarchy& hierarchy :
         {cluster(ranks, 1), place_ranks(ranks, [&](int rank) { return rank % (2 + ranks / 7); }),
          place_ranks(ranks, [](int rank) { return rank == 0 ? 99 : rank / 5; })}) {
      // Small tiles, so that a short message takes several rounds.
      std::vector<NetworkChoice> networks;
      for (const NetworkAlgorithm& algorithm : network_algorithms()) {
        for (const int lanes : std::set{1, hierarchy.smallest_node_size()}) {
          networks.push_back({&algorithm, lanes, {4 * KiB, 2}});
        }
      }
      for (const uint64_t bytes : {uint64_t{8}, 13 * KiB + 4}) {
        check_all(hierarchy, 1 + ranks % 4, bytes, networks, rows);
      }
    }
  }
  for (const NetworkAlgorithm& row : network_algorithms()) {
    EXPECT_TRUE(rows.contains(&row)) << row.name << " was never checked";
  }
}

TEST(Algorithms, AreRightOnPcieAndInIslands) {
  std::set<const void*> rows;
  for (int ranks = 2; ranks <= 16; ++ranks) {
    for (const int gpus : std::set{ranks, std::min(ranks, 3)}) {
      for (const int island : {1, 2, 3, 16}) {
        check_all(cluster(1, ranks), gpus, ranks > 6 ? 100 * KiB + 8 : 30 * MiB + 4, {{}}, rows,
                  island);
        for (const int lanes : {1, ranks}) {
          check_all(cluster(3, ranks), gpus, 13 * KiB + 4,
                    {{&network_algorithms()[ranks % 3], lanes, {4 * KiB, 2}}}, rows, island);
        }
      }
    }
  }
}

TEST(Algorithms, FitTheScratchAtEveryTilingThatThePlannerOffers) {
  std::set<const void*> rows;
  for (const Hierarchy& hierarchy : {cluster(3, 1), cluster(3, 3), cluster(2, 17)}) {
    for (const uint64_t bytes : {MiB + 4, 24 * MiB}) {
      const Planner planner(hierarchy, {}, engine::fits_kernel);
      check_all(hierarchy, 16, bytes, planner.network_candidates(bytes), rows);
    }
  }
}

TEST(Algorithms, ReachBeyondFourGibibytes) {
  std::set<const void*> rows;
  check_all(cluster(1, 2), 1, 5120 * MiB + 8, {{}}, rows);
}

} // namespace
} // namespace collgpu::test
