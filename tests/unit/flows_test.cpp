// Every collective that is made of flows passes the checker, by every route and on every medium.
#include "hier/flows/planner.h"
#include "tests/unit/machines.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace collgpu::test {
namespace {

using namespace hier;

constexpr std::array kCollectives{
    Collective::allreduce, Collective::reduce,  Collective::reduce_scatter, Collective::scan,
    Collective::exscan,    Collective::bcast,   Collective::allgather,      Collective::gather,
    Collective::scatter,   Collective::alltoall};

class Flows : public testing::Test {
protected:
  /// Each call takes the next of the combinations of root, placing, lengths and so on.
  void check_all(const Hierarchy& hierarchy, int gpus_per_node, Collective collective,
                 uint64_t bytes, uint64_t most_tile = 0) {
    const int ranks = hierarchy.ranks();
    const auto draw = [&](int sides) { return static_cast<int>(random_() % sides); };
    CallModel model{{collective, 0, bytes}, collective != Collective::bcast && draw(2) == 0};
    Shape& shape = model.shape;
    shape.root = shape.has_root() ? draw(ranks) : 0;
    model.packs = !shape.reduces() && draw(4) == 0;
    if (shape.most_blocks(ranks) > 1 && draw(2) == 0) {
      // Symmetric, as in place they must be. Some are empty, and the last is the longest.
      model.length = [bytes, ranks, salt = draw(5)](int from, int to) {
        return std::max(from, to) == ranks - 1 ? bytes : bytes * ((from + to + salt) % 5) / 5;
      };
      shape.ragged = shape.is_personal();
      shape.outgrows_first_block = collective == Collective::reduce_scatter;
    }
    const bool in_order = collective == Collective::allreduce || (shape.reduces() && draw(3) == 0);
    const bool maps = (!model.packs && !model.length) || hierarchy.nodes() == 1;
    const Mapping mapping = draw(4) == 0 ? Mapping::reused : Mapping::reused_with_inputs;
    const CallFacts facts{Residence::device, maps ? mapping : Mapping::impossible, draw(3) == 0,
                          model.packs, model.in_place};
    const FlowPlanner planner(hierarchy, {.node = {}, .network = {}, .rank_order = in_order},
                              engine::fits_kernel);
    time_sliced_ = draw(4) == 0;
    std::set<std::pair<const Route*, int>> seen;
    for (RouteChoice way : planner.route_candidates(planner.class_of(shape, 0))) {
      if (most_tile != 0) { // So that a short message takes several rounds.
        way.bounds = {std::min(way.bounds.tile, most_tile * way.lanes),
                      std::min(way.bounds.channels, 2)};
      }
      if (seen.insert({way.route, way.lanes}).second) {
        model.rank_order = way.route == nullptr || way.route->keeps_rank_order;
        check_way(hierarchy, gpus_per_node, planner, way, facts, model);
      }
    }
    EXPECT_FALSE(seen.empty());
  }

  std::set<const void*> rows;

private:
  /// Nodes take different candidates, as they may in a real call.
  void check_way(const Hierarchy& hierarchy, int gpus_per_node, const FlowPlanner& planner,
                 const RouteChoice& way, CallFacts facts, const CallModel& model) {
    std::vector<NodeGpus> gpus;
    std::vector<Shape> shapes;
    std::vector<std::vector<Choice>> candidates;
    size_t most = 0;
    for (const int node : first_ranks(hierarchy.nodes())) {
      gpus.push_back(node_with(gpus_per_node, hierarchy.node_size(node)));
      gpus.back().time_sliced = time_sliced_ && gpus_per_node < hierarchy.node_size(node);
      if (hierarchy.ranks() % 3 == 0) {
        gpus.back() = rewire(gpus.back(), [](int, int) { return true; });
      }
      shapes.push_back(shape_on(node, hierarchy, model));
      candidates.push_back(
          planner.candidates(node, gpus[node], facts, planner.class_of(shapes[node], node), way));
      ASSERT_FALSE(candidates.back().empty());
      ASSERT_FALSE(candidates.back().back().uses_kernels()) << "host memory must always do";
      most = std::max(most, candidates.back().size());
    }
    for (size_t turn = 0; turn < most; ++turn) {
      const auto choice_of = [&](int node) {
        return candidates[node][(turn + node) % candidates[node].size()];
      };
      std::vector<RankPlan> plans;
      for (const int rank : first_ranks(hierarchy.ranks())) {
        const int node = hierarchy.node_of(rank);
        const Choice choice = choice_of(node);
        plans.push_back(
            {planner.plan(choice, rank, gpus[node], facts, shapes[node]), choice.uses_kernels()});
        const bool would_stall =
            facts.in_background || (gpus[node].time_sliced && !choice.delegates);
        ASSERT_FALSE(plans.back().plan.fused &&
                     (would_stall || !engine::fits_kernel(plans.back().plan.programs[0])));
        if (!choice.delegates && choice.has_one_actor_a_gpu(model.shape)) {
          const auto& steps = plans.back().plan.programs[0].steps;
          ASSERT_TRUE(rank == model.shape.root ||
                      std::ranges::count(steps, Action::move, &Step::action) == 0)
              << "the root is not alone in " << choice.name() << ", " << choice.detail();
        }
        rows.insert({choice.node, choice.route});
      }
      CallModel seen = model;
      seen.packs &= !choice_of(0).maps_buffers(); // Then every rank knows every block's gaps.
      ASSERT_EQ(find_fault(hierarchy, plans, seen), "")
          << "collective " << static_cast<int>(model.shape.collective) << " by "
          << choice_of(0).name() << ", " << choice_of(0).detail() << ", " << hierarchy.ranks()
          << " ranks, " << hierarchy.nodes() << " nodes, " << gpus_per_node << " GPUs a node, "
          << model.shape.bytes << " bytes, root " << model.shape.root << ", turn " << turn
          << (model.in_place ? ", in place" : "") << (model.length ? ", uneven" : "")
          << (model.packs ? ", with gaps" : "");
    }
  }

  /// In a ragged call a node knows only the blocks of its own ranks.
  static Shape shape_on(int node, const Hierarchy& hierarchy, const CallModel& model) {
    Shape shape = model.shape;
    if (shape.ragged) {
      shape.bytes = 1;
      for (const int local : first_ranks(hierarchy.node_size(node))) {
        const int rank = hierarchy.rank_at(node, local);
        for (const int other : first_ranks(hierarchy.ranks())) {
          if (shape.links(rank, other) || shape.links(other, rank)) {
            shape.bytes = std::max(shape.bytes, model.length(rank, other));
          }
        }
      }
      shape.bytes = size_class(shape.bytes);
    }
    return shape;
  }

  std::minstd_rand random_;
  bool time_sliced_ = false;
};

TEST_F(Flows, AreRightWithinANode) {
  for (const int ranks : {1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 33, 64}) {
    for (const int gpus : std::set{1, std::min(3, ranks), ranks}) {
      for (const Collective collective : kCollectives) {
        for (const uint64_t bytes : {uint64_t{4}, uint64_t{1000}, 100 * KiB + 8, 30 * MiB + 12}) {
          if (ranks <= 9 || (bytes == 1000 && gpus != 3) || (bytes < MiB && ranks == 16)) {
            ASSERT_NO_FATAL_FAILURE(check_all(cluster(1, ranks), gpus, collective, bytes));
          }
        }
      }
    }
  }
  for (const NodeAlgorithm& row : flow_algorithms()) {
    EXPECT_TRUE(rows.contains(&row)) << row.name << " was never checked";
  }
}

TEST_F(Flows, AreRightAcrossEvenUnevenAndInterleavedNodes) {
  for (const int ranks : {2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 15, 17, 24, 35, 64}) {
    for (const Hierarchy& hierarchy :
         {cluster(ranks, 1), place_ranks(ranks, [&](int rank) { return rank % (2 + ranks / 7); }),
          place_ranks(ranks, [&](int rank) { return rank / (1 + ranks / 4); }),
          place_ranks(ranks, [](int rank) { return rank == 0 ? 99 : rank / 5; })}) {
      for (const Collective collective : kCollectives) {
        for (const uint64_t bytes : {uint64_t{8}, 5 * KiB + 4}) {
          if (ranks <= 17 || (bytes == 8 && hierarchy.nodes() < 20)) {
            ASSERT_NO_FATAL_FAILURE(check_all(hierarchy, 1 + ranks % 4, collective, bytes, 512));
          }
        }
      }
    }
  }
  for (const Route& row : routes()) {
    EXPECT_TRUE(rows.contains(&row)) << row.name << " was never checked";
  }
}

TEST_F(Flows, FitTheScratchAtTheLargestTilesThatThePlannerOffers) {
  for (const Hierarchy& hierarchy :
       {cluster(3, 1), cluster(3, 3), place_ranks(8, [](int rank) { return rank / 6; })}) {
    for (const Collective collective : kCollectives) {
      for (int variety = 0; variety < 3; ++variety) {
        ASSERT_NO_FATAL_FAILURE(check_all(hierarchy, 1 + variety * 2, collective, 9 * MiB + 4));
      }
    }
  }
}

TEST(FlowPlanner, GoesFromFewHopsToFewBytes) {
  const Hierarchy hierarchy = cluster(32, 4);
  const FlowPlanner planner(hierarchy, {}, engine::fits_kernel);
  const auto route = [&](Collective collective, uint64_t bytes) {
    return planner.choose(0, node_with(4, 4), kOnDevice, {collective, 0, bytes}).route->name;
  };
  for (const auto& [collective, for_short, for_long] :
       {std::tuple(Collective::bcast, "tree", "ring"),
        {Collective::reduce, "tree", "ring"},
        {Collective::scan, "recursive_doubling", "ring"},
        {Collective::allgather, "recursive_doubling", "ring"},
        {Collective::reduce_scatter, "recursive_doubling", "ring"},
        {Collective::alltoall, "by_node", "pairwise"}}) {
    EXPECT_EQ(route(collective, 64), for_short);
    EXPECT_EQ(route(collective, 256 * MiB), for_long);
  }
}

TEST(FlowPlanner, CutsRaggedBlocksWhereTheMpiTestOfSpareRoomExpects) {
  const Hierarchy hierarchy = cluster(2, 2);
  const FlowPlanner planner(hierarchy, {}, engine::fits_kernel, Machine::with(0, 0, true));
  for (const Collective collective : {Collective::gather, Collective::alltoall}) {
    EXPECT_EQ(planner.choose(0, {}, {}, {collective, 0, 100, true}).bounds.tile, 61'680U);
  }
}

TEST(FlowPlanner, TakesOneLaunchWithinANode) {
  const Hierarchy node = cluster(1, 4);
  const FlowPlanner planner(node, {}, engine::fits_kernel);
  for (const Collective collective : kCollectives) {
    for (const uint64_t bytes : {uint64_t{16}, 256 * KiB, 32 * MiB}) {
      const Shape shape{collective, 0, bytes};
      const Choice choice = planner.choose(0, node_with(4, 4), kOnDevice, shape);
      const Plan plan = planner.plan(choice, 1, node_with(4, 4), kOnDevice, shape);
      EXPECT_TRUE(choice.fused() || (choice.direct() && plan.tiling.tiles() == 1));
      EXPECT_EQ(planner.choose(0, node_with(1, 4), kOnDevice, shape).name(), "one_for_all");
    }
  }
}

TEST(FlowPlanner, CutsARequestsReductionOnlyIfItIsLong) {
  const Hierarchy node = cluster(1, 5);
  const FlowPlanner planner(node, {}, engine::fits_kernel);
  const CallFacts request{Residence::device, Mapping::reused_with_inputs, true};
  for (const Collective collective : {Collective::reduce, Collective::scan, Collective::exscan}) {
    for (const uint64_t bytes : {uint64_t{80}, kWavePieceBytes, 32 * MiB}) {
      const Choice choice = planner.choose(0, node_with(5, 5), request, {collective, 0, bytes});
      EXPECT_EQ(choice.name(), bytes > kWavePieceBytes ? "two_shot" : "one_shot") << bytes;
      EXPECT_TRUE(bytes > kWavePieceBytes || choice.reads_peers()) << bytes;
    }
  }
}

TEST(Allreduce, KeepsTheOrderOfTheRanksOnAnyNodeWhenAsked) {
  const Hierarchy node = cluster(1, 6);
  const Planner planner(node, {.node = {}, .network = {}, .rank_order = true}, engine::fits_kernel);
  for (const NodeGpus& gpus :
       {node_with(6, 6), node_with(2, 6), node_with(1, 6),
        rewire(node_with(6, 6), [](int a, int b) { return a / 3 == b / 3; })}) {
    for (const bool in_background : {false, true}) {
      for (const uint64_t bytes : {uint64_t{16}, 24 * MiB}) {
        const CallFacts facts{Residence::device, Mapping::reused_with_inputs, in_background};
        for (const Choice& choice : planner.candidates(0, gpus, facts, bytes, {})) {
          EXPECT_FALSE(in_background && choice.fused());
          EXPECT_EQ(find_fault(node, plan_all(node, {choice}, {gpus}, bytes), {.rank_order = true}),
                    "")
              << choice.name();
        }
      }
    }
  }
}

} // namespace
} // namespace collgpu::test
