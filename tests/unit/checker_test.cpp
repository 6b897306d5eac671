// The checker rejects broken plans.
#include "tests/unit/machines.h"

#include <gtest/gtest.h>

namespace collgpu::test {
namespace {

using namespace hier;

class Checker : public testing::Test {
protected:
  void plan(int nodes, int ranks_per_node, int gpus, const char* algorithm,
            uint64_t bytes = 64 * MiB) {
    hierarchy = cluster(nodes, ranks_per_node);
    const NodeGpus node = node_with(gpus, ranks_per_node);
    const Planner planner(hierarchy, Forced::parse(algorithm), engine::fits_kernel);
    plans = plan_all(
        hierarchy,
        std::vector(nodes, planner.choose(0, node, {Residence::device, Mapping::reused}, bytes)),
        std::vector(nodes, node), bytes);
    ASSERT_EQ(fault(), "");
  }

  std::string fault() {
    return find_fault(hierarchy, plans, {.rank_order = hierarchy.nodes() == 1});
  }
  Program& program(int rank) { return plans[rank].plan.programs[0]; }

  Step& step(int rank, Action action, int least_sources = 0) {
    auto& steps = program(rank).steps;
    return *std::find_if(steps.begin(), steps.end(), [&](const Step& step) {
      return step.action == action && step.sources >= least_sources;
    });
  }
  Operand* operands(int rank, const Step& step) {
    return &program(rank).operands[step.first_operand];
  }

  void drop_phase(int phase) {
    for (RankPlan& rank : plans) {
      for (Step& step : rank.plan.programs[0].steps) {
        step = step.phase == phase ? Step{.action = Action::join, .span = {}} : step;
      }
    }
  }

  Hierarchy hierarchy = cluster(1, 1);
  std::vector<RankPlan> plans;
};

TEST_F(Checker, RejectsAContributorTakenTwice) {
  plan(1, 4, 1, "one_for_all");
  operands(0, step(0, Action::move))[1].owner = 0;
  EXPECT_EQ(fault(), "wrong contributors");
}

TEST_F(Checker, RejectsContributorsOutOfOrder) {
  plan(1, 4, 1, "one_for_all");
  Operand* sources = operands(0, step(0, Action::move));
  std::swap(sources[1], sources[2]);
  EXPECT_EQ(fault(), "wrong order");
}

TEST_F(Checker, RejectsRanksThatWouldGetDifferentBits) {
  plan(2, 1, 1, "recursive_doubling", 64);
  Operand* sources = operands(1, step(1, Action::move, 2));
  std::swap(sources[0], sources[1]);
  EXPECT_EQ(fault(), "the ranks' results differ");
}

TEST_F(Checker, RejectsAnOutputLeftShort) {
  plan(1, 4, 1, "one_for_all");
  step(0, Action::move).span.length -= 16;
  EXPECT_EQ(fault(), "an output is not written");
}

TEST_F(Checker, RejectsAReturnBeforeTheActorIsDone) {
  plan(1, 4, 1, "one_for_all");
  plans[2].plan.served_by = 2;
  EXPECT_EQ(fault(), "memory is touched after its owner has returned");
}

TEST_F(Checker, RejectsAReadThatDoesNotWaitForItsWrite) {
  plan(1, 4, 4, "two_shot");
  drop_phase(1);
  EXPECT_TRUE(fault().starts_with("race")) << fault();
}

TEST_F(Checker, RejectsScratchReusedWithoutCredit) {
  plan(1, 4, 4, "one_shot");
  drop_phase(2);
  EXPECT_TRUE(fault().starts_with("race")) << fault();
}

TEST_F(Checker, RejectsAWaitBeforeItsOwnSignal) {
  plan(1, 2, 2, "two_shot");
  for (const int rank : {0, 1}) {
    std::swap(step(rank, Action::signal), step(rank, Action::wait));
  }
  EXPECT_EQ(fault(), "deadlock");
}

TEST_F(Checker, RejectsASendToTheWrongNode) {
  plan(3, 1, 1, "ring");
  step(0, Action::send).peer = 2;
  EXPECT_EQ(fault(), "deadlock");
}

TEST_F(Checker, RejectsScratchBeyondTheChannelsShare) {
  plan(1, 4, 4, "two_shot");
  operands(0, step(0, Action::move))[1].origin += capacity(Buffer::device_scratch);
  EXPECT_EQ(fault(), "an operand is out of bounds");
}

} // namespace
} // namespace collgpu::test
