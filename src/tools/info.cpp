// collgpu info: the node's GPUs and NICs, and what the component can make of them.
#include "engine/environment.h"
#include "engine/site.h"
#include "hier/link_graph.h"
#include "tools/application.h"
#include "tools/component.h"
#include "tools/options.h"
#include "tools/timing.h"

#include <iomanip>
#include <iostream>
#include <map>

namespace collgpu::tools {
namespace {

using namespace hier;

const engine::Settings kDefaults;

void print_matrix(const Topology& topology) {
  const std::vector<int> gpus = first_ranks(static_cast<int>(topology.gpus.size()));
  const auto cell = [](const std::string& text, int width = 12) {
    std::cout << std::left << std::setw(width) << text << ' ';
  };
  std::cout << "GPUs: " << gpus.size() << ". Active RDMA devices: " << topology.nics.size()
            << ".\n";
  if (gpus.empty()) {
    return;
  }
  std::cout << "\nNVLink and NVSwitch in GB/s each way; otherwise what PCIe traffic must cross:\n";
  cell("", 18);
  for (const int gpu : gpus) {
    cell("GPU" + std::to_string(gpu));
  }
  for (const int from : gpus) {
    std::cout << '\n';
    cell("GPU" + std::to_string(from) + ' ' + topology.gpus[from].bus_id, 18);
    for (const int to : gpus) {
      const PeerLink link = topology.link(from, to, Distance::system);
      cell(from == to ? "-"
           : link.kind == LinkKind::pcie
               ? name_of(topology.gpus[from].to_gpus[to])
               : (link.kind == LinkKind::nvlink ? "NVLink " : "NVSwitch ") +
                     std::to_string(link.rate));
    }
  }
  for (const int nic : first_ranks(static_cast<int>(topology.nics.size()))) {
    std::cout << '\n';
    cell(topology.nics[nic].name, 18);
    for (const int gpu : gpus) {
      const std::vector<int> own = topology.nics_of(gpu);
      cell(name_of(topology.gpus[gpu].to_nics[nic]) +
           (std::count(own.begin(), own.end(), nic) != 0 ? " *" : ""));
    }
  }
  std::cout << (topology.nics.empty() ? "\n" : "\n* carries that GPU's lane\n");
}

/// As CUDA advertises it. Jobs also prove each link by a write.
void print_peer_access() {
  int count = 0;
  const std::string obstacle = engine::failure_of([&] {
    COLLGPU_APP_CUDA(cuInit, 0);
    COLLGPU_APP_CUDA(cuDeviceGetCount, &count);
  });
  std::cout << "P2P: ";
  if (count < 2) {
    std::cout << "no, " << (obstacle.empty() ? "CUDA shows fewer than two GPUs" : obstacle) << '\n';
    return;
  }
  const auto bus_id = [](CUdevice device) {
    std::array<char, 32> text{};
    COLLGPU_APP_CUDA(cuDeviceGetPCIBusId, text.data(), static_cast<int>(text.size()), device);
    return std::string(text.data());
  };
  std::string refused;
  for (const int from : first_ranks(count)) {
    for (const int to : first_ranks(from)) {
      int can = 0;
      COLLGPU_APP_CUDA(cuDeviceCanAccessPeer, &can, from, to);
      refused += can != 0 ? "" : "\n  " + bus_id(to) + " and " + bus_id(from);
    }
  }
  std::cout << (refused.empty() ? "yes, between all " + std::to_string(count) + " visible GPUs"
                                : "CUDA finds no path that supports it between" + refused)
            << '\n';
}

void print_gpudirect(const Topology& topology) {
  std::map<std::string, std::string> gpus_by_answer;
  for (const int gpu : first_ranks(static_cast<int>(topology.gpus.size()))) {
    const engine::GpuDirectVerdict verdict =
        engine::judge_gpudirect(topology, gpu, kDefaults.gpudirect_distance);
    gpus_by_answer[verdict.usable ? "yes" : "no, " + verdict.obstacle] +=
        " GPU" + std::to_string(gpu);
  }
  for (const auto& [answer, gpus] : gpus_by_answer) {
    std::cout << "GPUDirect RDMA for" << gpus << ": " << answer << '\n';
  }
  std::cout << (gpus_by_answer.empty() ? "GPUDirect RDMA: no, hwloc sees no GPU\n" : "");
}

} // namespace

int run_info(int argc, char** argv) {
  std::string from_file;
  std::string to_file;
  const std::vector<Option> options{
      {"topology", "FILE", "describe the node in this file instead", text_option(from_file)},
      {"dump", "FILE", "also write the topology, as hwloc's XML", text_option(to_file)},
  };
  if (!parse_options(argc, argv, options)) {
    std::cout << "Usage: collgpu info [OPTIONS]\n\nDescribes this node, as the component sees it "
                 "by default.\n\n"
              << describe_options(options);
    return 0;
  }
  const HwlocMachine machine =
      from_file.empty() ? engine::discover_machine() : HwlocMachine::load(from_file);
  const Topology topology = machine.topology();
  if (!to_file.empty()) {
    machine.save(to_file);
  }
  print_matrix(topology);
  for (const std::vector<int>& ring :
       model_node(topology, kDefaults.p2p_distance, Distance::none).rings) {
    std::cout << "Ring:";
    std::for_each(ring.begin(), ring.end(), [](int gpu) { std::cout << " GPU" << gpu; });
    std::cout << '\n';
  }
  if (!from_file.empty()) {
    return 0;
  }

  std::cout << '\n';
  print_peer_access();
  print_gpudirect(topology);
  point_at_component();
  return run_with_mpi([](int, int) {
    const bool loaded = component_is_loaded();
    std::cout << "Open MPI loads the component: "
              << (loaded ? "yes"
                         : "no. If no cause is shown above, the MCA parameter coll excludes it")
              << '\n';
    return loaded ? 0 : 1;
  });
}

} // namespace collgpu::tools
