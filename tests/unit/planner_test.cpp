#include "engine/wake_schedule.h"
#include "tests/unit/machines.h"

#include <gtest/gtest.h>

#include <map>

namespace collgpu::test {
namespace {

using namespace hier;

std::string chosen(const Hierarchy& hierarchy, const NodeGpus& gpus, CallFacts facts,
                   uint64_t bytes, const char* forced = "auto") {
  const Choice choice =
      Planner(hierarchy, Forced::parse(forced), engine::fits_kernel).choose(0, gpus, facts, bytes);
  return choice.name() + (choice.uses_kernels() ? "" : " on host");
}

TEST(Hierarchy, GroupsRanksThatAreNotNeighbours) {
  const Hierarchy hierarchy(std::vector<uint64_t>{7, 3, 7, 3, 7});
  EXPECT_EQ(hierarchy.nodes(), 2);
  EXPECT_EQ(hierarchy.node_of(3), 1);
  EXPECT_EQ(hierarchy.local_rank_of(4), 2);
  EXPECT_EQ(hierarchy.rank_at(1, 1), 3);
  EXPECT_EQ(hierarchy.smallest_node_size(), 2);
}

TEST(Planner, GoesFromOneShotToTwoShotAmongGpus) {
  EXPECT_EQ(chosen(cluster(1, 8), node_with(8, 8), kOnDevice, 16), "one_shot");
  EXPECT_EQ(chosen(cluster(1, 8), node_with(8, 8), kOnDevice, 64 * MiB), "two_shot");
}

TEST(Planner, WritesStraightToOutputsThatAreUsedAgain) {
  for (const int ranks : {2, 4, 8}) {
    const Hierarchy hierarchy = cluster(1, ranks);
    const Planner planner(hierarchy, {}, engine::fits_kernel);
    EXPECT_TRUE(planner.choose(0, node_with(ranks, ranks), kOnDevice, 16 * MiB).direct());
    EXPECT_FALSE(
        planner.choose(0, node_with(ranks, ranks), {Residence::device, Mapping::cached}, 16 * MiB)
            .direct());
  }
}

TEST(Planner, ReadsPeersInputsOnlyOverNvLink) {
  const Hierarchy hierarchy = cluster(1, 4);
  const Planner planner(hierarchy, {}, engine::fits_kernel);
  const NodeGpus pcie = rewire(node_with(4, 4), [](int, int) { return true; });
  EXPECT_TRUE(planner.choose(0, node_with(4, 4), kOnDevice, 64 * MiB).reads_peers());
  EXPECT_FALSE(planner.choose(0, pcie, kOnDevice, 64 * MiB).reads_peers());
  EXPECT_FALSE(planner.choose(0, node_with(4, 4), {Residence::device, Mapping::reused}, 64 * MiB)
                   .reads_peers());
}

/// The most that any GPU sends or receives in a tile.
uint64_t busiest_link(const std::vector<RankPlan>& plans) {
  std::map<std::pair<int, bool>, uint64_t> bytes; // By GPU and direction.
  for (int me = 0; me < std::ssize(plans); ++me) {
    const Program& program = plans[me].plan.program(0);
    for (const Step& step : program.steps) {
      for (size_t i = 0; const Operand& operand : program.operands_of(step)) {
        const bool is_read = i++ < step.sources;
        if (operand.owner != me) {
          const uint64_t length = step.span.length * (operand.buffer == Buffer::packets ? 2 : 1);
          bytes[{me, is_read}] += length;
          bytes[{operand.owner, !is_read}] += length;
        }
      }
    }
  }
  const auto is_less = [](auto& a, auto& b) { return a.second < b.second; };
  return std::max_element(bytes.begin(), bytes.end(), is_less)->second;
}

TEST(Planner, MovesTheFewestBytesOverNvLinkAndEnoughAtOnce) {
  constexpr double kBytesInFlight = 450e9 * 2e-6; // The link's rate times a round trip.
  for (const int ranks : {2, 3, 4, 8}) {
    const Hierarchy node = cluster(1, ranks);
    const NodeGpus gpus = node_with(ranks, ranks);
    for (const Mapping mapping :
         {Mapping::impossible, Mapping::reused, Mapping::reused_with_inputs}) {
      for (const uint64_t bytes : {12 * MiB, 300 * MiB + 4}) {
        const Choice choice = Planner(node, {}, engine::fits_kernel)
                                  .choose(0, gpus, {Residence::device, mapping}, bytes);
        const std::vector<RankPlan> plans = plan_all(node, {choice}, {gpus}, bytes);
        const Tiling& tiling = plans[0].plan.tiling;
        const auto traffic = static_cast<double>(busiest_link(plans));
        EXPECT_LE(traffic, 1.01 * 2 * (ranks - 1) / ranks * static_cast<double>(tiling.tile))
            << ranks << " ranks, " << bytes;
        // Between two waits, and with one turn of four vectors by every thread.
        const int blocks = choice.fused() ? tiling.channels : gpus.gpu_blocks;
        EXPECT_GE(traffic / 2 * tiling.channels, kBytesInFlight);
        EXPECT_GE(blocks * kernels::kMaxThreads * 4 * kernels::kVectorBytes, kBytesInFlight);
      }
    }
  }
}

TEST(Planner, LetsOneRankActForAllOnItsGpu) {
  for (const uint64_t bytes : {uint64_t{16}, MiB, 256 * MiB}) {
    EXPECT_EQ(chosen(cluster(1, 4), node_with(1, 4), kOnDevice, bytes), "one_for_all");
  }
}

TEST(Planner, MapsForOneCallOnlyWhereThatPays) {
  const CallFacts uncached{Residence::device, Mapping::per_call};
  EXPECT_EQ(chosen(cluster(1, 4), node_with(1, 4), uncached, 16), "one_shot");
  EXPECT_EQ(chosen(cluster(1, 4), node_with(1, 4), uncached, 512 * MiB), "one_for_all");
}

TEST(Planner, LetsEachRankLaunchWhereOneWouldMapTooMuch) {
  const Hierarchy node = cluster(1, 8);
  const Planner planner(node, {}, engine::fits_kernel);
  EXPECT_TRUE(planner.choose(0, node_with(1, 8), kOnDevice, 256 * MiB).delegates);
  const Choice choice = planner.choose(0, node_with(1, 8), kOnDevice, 1024 * MiB);
  EXPECT_TRUE(choice.reads_peers() && !choice.delegates);
  EXPECT_EQ(find_fault(node, plan_all(node, {choice}, {node_with(1, 8)}, 1024 * MiB), {}), "");
}

TEST(Planner, RelaysWhatCannotBeMappedOnATimeSlicedGpu) {
  NodeGpus gpus = node_with(1, 3);
  gpus.time_sliced = true;
  EXPECT_EQ(chosen(cluster(1, 3), gpus, {Residence::device}, 8 * MiB), "relay");
  EXPECT_EQ(chosen(cluster(1, 3), gpus, {Residence::device}, 100 * MiB), "relay");
  EXPECT_EQ(chosen(cluster(1, 3), gpus, kOnDevice, 100 * MiB), "one_for_all");
}

TEST(Planner, MapsNewBuffersOnATimeSlicedGpuOnlyForLongCalls) {
  NodeGpus gpus = node_with(1, 3);
  gpus.time_sliced = true;
  const CallFacts first_use{Residence::device, Mapping::cached};
  EXPECT_EQ(chosen(cluster(1, 3), gpus, first_use, 300 * KiB), "two_shot on host");
  EXPECT_EQ(chosen(cluster(1, 3), gpus, first_use, 4 * MiB), "one_for_all");
  EXPECT_EQ(chosen(cluster(1, 3), gpus, kOnDevice, 70 * KiB), "one_for_all");
}

TEST(Planner, NeverLetsKernelsWaitOnATimeSlicedGpu) {
  NodeGpus gpus = node_with(1, 4);
  gpus.time_sliced = true;
  EXPECT_EQ(chosen(cluster(1, 4), gpus, {Residence::device}, MiB, "two_shot"), "two_shot on host");
}

TEST(Planner, PutsTheSameOnTheWireWhereverTheBuffersAre) {
  const Hierarchy hierarchy = place_ranks(11, [](int rank) { return rank / 4; });
  const Planner planner(hierarchy, {}, engine::fits_kernel);
  for (uint64_t bytes = 8; bytes < 1024 * MiB; bytes *= 3) {
    const Choice on_device = planner.choose(0, node_with(4, 4), kOnDevice, bytes);
    const Choice on_host = planner.choose(2, {}, {}, bytes);
    EXPECT_EQ(
        std::tuple(on_device.network, on_device.lanes, on_device.bounds.tile,
                   on_device.bounds.channels),
        std::tuple(on_host.network, on_host.lanes, on_host.bounds.tile, on_host.bounds.channels));
  }
}

TEST(Planner, WritesPlansThatDoNotGrowWithTheMessage) {
  const Hierarchy hierarchy = cluster(4, 4);
  const Planner planner(hierarchy, Forced::parse("ring"), engine::fits_kernel);
  const auto steps = [&](uint64_t bytes) {
    const Choice choice = planner.choose(0, node_with(4, 4), kOnDevice, bytes);
    return planner.plan(choice, 0, node_with(4, 4), bytes).programs[0].steps.size();
  };
  EXPECT_EQ(steps(256 * MiB), steps(16384 * MiB));
}

TEST(Forced, ReadsNamesAsPeopleTypeThem) {
  for (const char* text : {"two_shot,ring", "Ring, Two-Shot", " TWO_SHOT+ring\r\n"}) {
    EXPECT_EQ(Forced::parse(text).node, "two_shot") << text;
    EXPECT_EQ(Forced::parse(text).network, "ring") << text;
  }
  EXPECT_EQ(Forced::parse("AUTO").node, "");
  EXPECT_EQ(Forced::parse("").network, "");
}

TEST(Forced, RefusesUnknownAndConflictingNames) {
  EXPECT_THROW(Forced::parse("rink"), std::invalid_argument);
  EXPECT_THROW(Forced::parse("ring,tree"), std::invalid_argument);
}

TEST(WakeSchedule, VotesEverMoreRarelyAndOnLargeCalls) {
  engine::WakeSchedule schedule;
  std::vector<int> votes;
  for (int call = 1; call <= 800; ++call, schedule.count_call()) {
    if (schedule.vote_is_due(call == 300 ? MiB : 8)) {
      votes.push_back(call);
    }
  }
  EXPECT_EQ(votes, (std::vector{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 512, 768}));
}

} // namespace
} // namespace collgpu::test
