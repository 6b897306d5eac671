// Described machines, and the plans for them.
#include "hier/hwloc_machine.h"
#include "tests/unit/machines.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <set>

namespace collgpu::test {
namespace {

using namespace hier;

const std::string kOurs = SOURCE_FOLDER "/tests/topologies/";
const std::string kPublic = SOURCE_FOLDER "/../shared/topologies/";

Topology load(const std::string& path) { return HwlocMachine::load(path).topology(); }

struct Described {
  std::string path;
  size_t gpus;
  size_t nics;
  PeerLink first_link;
  size_t nics_per_gpu;
};

class Machines : public testing::TestWithParam<Described> {
protected:
  void SetUp() override {
    if (GetParam().path.starts_with(kPublic) && !std::filesystem::exists(kPublic)) {
      GTEST_SKIP() << "the public topologies are not in " << kPublic;
    }
    topology = load(GetParam().path);
  }

  Topology topology;
};

TEST_P(Machines, HaveTheirGpusLinksAndNics) {
  ASSERT_EQ(topology.gpus.size(), GetParam().gpus);
  EXPECT_EQ(topology.nics.size(), GetParam().nics);
  EXPECT_EQ(topology.link(0, 1, Distance::system).kind, GetParam().first_link.kind);
  EXPECT_EQ(topology.link(0, 1, Distance::system).rate, GetParam().first_link.rate);
  std::set<int> used;
  for (const int gpu : first_ranks(static_cast<int>(topology.gpus.size()))) {
    const std::vector<int> nics = topology.nics_of(gpu);
    EXPECT_EQ(nics.size(), GetParam().nics_per_gpu);
    used.insert(nics.begin(), nics.end());
  }
  EXPECT_EQ(used.size(), topology.nics.size());
}

TEST_P(Machines, AreTheSameAfterADump) {
  const std::string dump = testing::TempDir() + "collgpu-" + std::to_string(getpid()) + ".xml";
  HwlocMachine::load(GetParam().path).save(dump);
  const Topology again = load(dump);
  std::filesystem::remove(dump);
  ASSERT_EQ(again.gpus.size(), topology.gpus.size());
  for (size_t i = 0; i < again.gpus.size(); ++i) {
    const auto all_of = [](const Topology::Gpu& gpu) {
      return std::tie(gpu.bus_id, gpu.switch_rate, gpu.nvlink_rates, gpu.to_gpus, gpu.to_nics);
    };
    EXPECT_EQ(all_of(again.gpus[i]), all_of(topology.gpus[i]));
  }
}

TEST_P(Machines, GetRightPlansThatUseOnlyLinksTheyHave) {
  for (const Distance limit :
       {Distance::none, Distance::pci_switch, Distance::package, Distance::system}) {
    const NodeGpus gpus = model_node(topology, limit, Distance::host_bridge);
    for (const int nodes : {1, 3}) {
      const Hierarchy hierarchy = cluster(nodes, static_cast<int>(gpus.gpu_of.size()));
      const Planner planner(hierarchy, {}, engine::fits_kernel);
      for (const uint64_t bytes : {uint64_t{64}, 24 * MiB + 4}) {
        const Choice choice = planner.choose(0, gpus, kOnDevice, bytes);
        const std::vector<RankPlan> plans =
            plan_all(hierarchy, std::vector(nodes, choice), std::vector(nodes, gpus), bytes);
        EXPECT_EQ(find_fault(hierarchy, plans, {}), "") << choice.name();
        for (const int rank : gpus.gpu_of) {
          for (const Program& program : plans[rank].plan.programs) {
            for (const Operand& operand : program.operands) {
              const bool on_host = operand.buffer == Buffer::host_scratch ||
                                   (operand.buffer == Buffer::flags && !plans[rank].plan.fused);
              ASSERT_TRUE(on_host || gpus.link(rank, operand.owner).kind != LinkKind::none)
                  << choice.name();
            }
          }
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    All, Machines,
    testing::Values(
        Described{kOurs + "cube-mesh.xml", 8, 4, {LinkKind::nvlink, 25}, 1},
        Described{kOurs + "h100-nvswitch.xml", 8, 8, {LinkKind::nvswitch, 450}, 1},
        Described{kPublic + "hwloc/nvidiaDGX2.xml", 16, 0, {LinkKind::nvswitch, 150}, 0},
        Described{kPublic + "hwloc/power8gpudistances.xml", 4, 0, {LinkKind::nvlink, 40}, 0},
        Described{kPublic + "hwloc/24em64t-2n6c2t-pci.xml", 3, 1, {LinkKind::pcie, 8}, 1},
        Described{kPublic + "hwloc/32em64t-2n8c2t-pci-normalio.xml", 3, 1, {LinkKind::pcie, 8}, 1},
        Described{kPublic + "nixl/g5.48xl-topo.xml", 8, 1, {LinkKind::pcie, 16}, 1},
        Described{kPublic + "nixl/p4d.24xl-topo.xml", 8, 4, {LinkKind::pcie, 31}, 1},
        Described{kPublic + "nixl/p5.48xl-topo.xml", 8, 32, {LinkKind::pcie, 63}, 4}),
    [](const auto& test) { return std::to_string(test.index); });

TEST(CubeMesh, HasRingsInBothDirectionsThatFitItsNvLinks) {
  const Topology topology = load(kOurs + "cube-mesh.xml");
  const NodeGpus gpus = model_node(topology, Distance::package, Distance::none);
  EXPECT_EQ(gpus.island_of, (std::vector{0, 0, 0, 0, 1, 1, 1, 1}));
  ASSERT_EQ(gpus.rings.size(), 6); // Each GPU has six links.
  std::map<std::pair<int, int>, double> load_on;
  for (const std::vector<int>& ring : gpus.rings) {
    for (size_t i = 0; i < ring.size(); ++i) {
      load_on[{ring[i], ring[(i + 1) % ring.size()]}] += 25;
    }
  }
  for (const auto& [edge, rate] : load_on) {
    EXPECT_EQ(rate, topology.gpus[edge.first].nvlink_rates[edge.second]);
  }
  const Hierarchy node = cluster(1, 8);
  EXPECT_EQ(Planner(node, {}, engine::fits_kernel).choose(0, gpus, kOnDevice, 256 * MiB).name(),
            "gpu_ring");
}

TEST(CubeMesh, GpusTakeTheNearestOfTheNicsThatAreKept) {
  Topology topology = load(kOurs + "cube-mesh.xml");
  topology.keep_nics({"mlx5_3", "mlx5_1"});
  EXPECT_EQ(topology.nics[topology.nics_of(0)[0]].name, "mlx5_1");
  EXPECT_EQ(topology.nics[topology.nics_of(5)[0]].name, "mlx5_3");
  EXPECT_FALSE(model_node(topology, Distance::system, Distance::host_bridge).gpudirect);
  EXPECT_TRUE(model_node(topology, Distance::system, Distance::package).gpudirect);
  EXPECT_THROW(topology.keep_nics({"mlx5_0"}), std::invalid_argument);
}

TEST(Pcie, EachGpuHasOneWriterAtATime) {
  const Hierarchy node = cluster(1, 4);
  const NodeGpus gpus = rewire(node_with(4, 4), [](int, int) { return true; });
  const Choice choice = Planner(node, Forced::parse("two_shot"), engine::fits_kernel)
                            .choose(0, gpus, kOnDevice, 64 * MiB);
  std::set<std::pair<int, int>> written; // Wave and GPU.
  for (int rank = 0; const RankPlan& planned : plan_all(node, {choice}, {gpus}, 64 * MiB)) {
    const Program& program = planned.plan.programs[0];
    for (int wave = 0; const Step& step : program.steps) {
      wave += in_wave(step.action) ? 0 : 1;
      for (const Operand& to : program.destinations(step)) {
        EXPECT_TRUE(step.action != Action::move || to.owner == rank ||
                    written.insert({wave, to.owner}).second);
      }
    }
    ++rank;
  }
  EXPECT_EQ(written.size(), 2 * 3 * 4);
}

TEST(Scale, SixtyFourNodesTakeTheTreeForMiddleSizesAndTheRingForLarge) {
  // One GPU on 100 Gbit/s, and eight that share four such NICs.
  for (const auto& [gpus, node_rate] : {std::pair{1, 12.5}, {8, 50}}) {
    const Hierarchy hierarchy = cluster(64, gpus);
    const Planner planner(hierarchy, {}, engine::fits_kernel, Machine::with(12.5, node_rate, true));
    EXPECT_EQ(planner.choose_network(16).algorithm->name, "recursive_doubling");
    EXPECT_EQ(planner.choose_network(4 * MiB).algorithm->name, "tree");
    EXPECT_EQ(planner.choose_network(256 * MiB).algorithm->name, "ring");
    EXPECT_EQ(planner.choose_network(256 * MiB).lanes, gpus);
  }
}

TEST(Scale, ARankOfAThousandNodesHasFewPeersOverAllSizes) {
  const Topology topology = load(kOurs + "h100-nvswitch.xml");
  const Hierarchy hierarchy = cluster(1024, 8);
  const Planner planner(hierarchy, {}, engine::fits_kernel,
                        Machine::with(topology.network_rate(0), topology.network_rate(), true));
  const NodeGpus gpus = model_node(topology, Distance::system, Distance::host_bridge);
  for (const int rank : {0, 4088, 4091, 8191}) {
    std::set<int> peers;
    for (uint64_t bytes = 16; bytes <= 4096 * MiB; bytes *= 4) {
      const Choice choice = planner.choose(hierarchy.node_of(rank), gpus, kOnDevice, bytes);
      for (const Program& program : planner.plan(choice, rank, gpus, bytes).programs) {
        for (const Step& step : program.steps) {
          peers.insert(step.action == Action::send ? step.peer : rank);
        }
      }
    }
    EXPECT_GT(peers.size(), 1);
    EXPECT_LE(peers.size(), 2 * 10);
  }
}

} // namespace
} // namespace collgpu::test
