// collgpu plan: what the component would choose on a described cluster, and how long it would take.
#include "engine/lowering.h"
#include "hier/hwloc_machine.h"
#include "hier/link_graph.h"
#include "tools/options.h"

#include <chrono>
#include <cstdio>
#include <iostream>
#include <set>

namespace collgpu::tools {
namespace {

using namespace hier;

CallFacts facts_for(uint64_t bytes) {
  return {Residence::device,
          bytes >= kMappedCallBytes ? Mapping::reused_with_inputs : Mapping::impossible};
}

Hierarchy one_rank_per_gpu(uint64_t nodes, size_t gpus) {
  std::vector<uint64_t> keys(nodes * gpus);
  for (size_t rank = 0; rank < keys.size(); ++rank) {
    keys[rank] = rank / gpus;
  }
  return Hierarchy(keys);
}

void print_table(const Planner& planner, const Hierarchy& hierarchy, const NodeGpus& gpus,
                 const std::vector<uint64_t>& sizes) {
  std::printf("# Modelled, not measured: allreduce on %d nodes of %zu GPUs\n", hierarchy.nodes(),
              gpus.gpu_of.size());
  std::printf("#%11s  %-28s %5s %12s %10s %9s  %s\n", "bytes", "algorithm", "lanes", "time (us)",
              "bus (GB/s)", "plan (us)", "through");
  for (const uint64_t bytes : sizes) {
    const auto start = std::chrono::steady_clock::now();
    const Choice choice = planner.choose(0, gpus, facts_for(bytes), bytes);
    const Plan plan = planner.plan(choice, 0, gpus, bytes);
    const std::chrono::duration<double, std::micro> planning =
        std::chrono::steady_clock::now() - start;
    const double share = 2.0 * (hierarchy.ranks() - 1) / hierarchy.ranks();
    std::printf("%12lu  %-28s %5d %12.1f %10.2f %9.0f  %s\n", bytes, choice.name().c_str(),
                choice.lanes, choice.microseconds,
                share * static_cast<double>(size_class(bytes)) / choice.microseconds / 1e3,
                planning.count(), choice.detail().c_str());
  }
}

/// Draws who writes to whom: the GPUs of the first node, and the nodes in the first lane.
void draw(const Planner& planner, const Hierarchy& hierarchy, const NodeGpus& gpus,
          uint64_t bytes) {
  const Choice choice = planner.choose(0, gpus, facts_for(bytes), bytes);
  std::set<std::string> edges;
  const auto add = [&](const char* kind, int from, int to, size_t program) {
    edges.insert("  " + (kind + std::to_string(from)) + " -> " + kind + std::to_string(to) +
                 " [color=" + std::to_string(program % 8 + 1) + "];\n");
  };
  for (const int rank : first_ranks(hierarchy.ranks())) {
    const int node = hierarchy.node_of(rank);
    const int me = hierarchy.local_rank_of(rank);
    const Plan plan = node == 0 || me == 0 ? planner.plan(choice, rank, gpus, bytes) : Plan{};
    const size_t variants = choice.network != nullptr ? choice.network->variants : 1;
    for (size_t index = 0; index < plan.programs.size(); ++index) {
      const Program& program = plan.programs[index];
      for (const Step& step : program.steps) {
        if (step.action == Action::send && me == 0) {
          add("node", node, hierarchy.node_of(step.peer), index % variants);
        }
        for (const Operand& to : program.destinations(step)) {
          if (step.action == Action::move && node == 0 && to.owner != me &&
              to.buffer != Buffer::host_scratch) {
            add("gpu", me, to.owner, index / variants);
          }
        }
      }
    }
  }
  std::cout << "digraph {\n  label=\"" << choice.name() << ", " << bytes
            << " bytes\";\n  edge [colorscheme=dark28];\n";
  for (const std::string& edge : edges) {
    std::cout << edge;
  }
  std::cout << "}\n";
}

} // namespace

int run_plan(int argc, char** argv) {
  std::string topology_file;
  uint64_t nodes = 1;
  uint64_t bytes = 0;
  bool graphviz = false;
  bool no_gpudirect = false;
  Forced forced;
  Tuning tuning;
  const std::vector<Option> options{
      {"topology", "FILE", "a node, from collgpu info --dump or lstopo",
       text_option(topology_file)},
      {"nodes", "N", "how many such nodes (1)", number_option(nodes, 1, 1 << 16)},
      {"bytes", "BYTES", "this size instead of a ladder",
       number_option(bytes, 1, uint64_t{32} << 30)},
      {"algorithm", "NAMES", "as coll_gpu_algorithm",
       [&](const std::string& text) { forced = Forced::parse(text); }},
      {"tuning-file", "FILE", "as coll_gpu_tuning_file",
       [&](const std::string& path) { tuning = Tuning::load(path); }},
      {"no-gpudirect", nullptr, "assume that the NICs cannot register GPU memory",
       flag_option(no_gpudirect)},
      {"graphviz", nullptr, "draw the rings and trees for --bytes", flag_option(graphviz)},
  };
  if (!parse_options(argc, argv, options)) {
    std::cout
        << "Usage: collgpu plan --topology FILE [OPTIONS]\n\n"
           "Prints the algorithm and the predicted time of an allreduce with one rank per GPU.\n\n"
        << describe_options(options);
    return 0;
  }
  if (topology_file.empty() || (graphviz && bytes == 0)) {
    throw UsageError(topology_file.empty() ? "plan needs --topology FILE"
                                           : "--graphviz needs --bytes");
  }
  const Topology topology = HwlocMachine::load(topology_file).topology();
  if (topology.gpus.empty()) {
    throw std::runtime_error(topology_file + " has no NVIDIA GPU");
  }

  const engine::Settings defaults;
  NodeGpus gpus = model_node(topology, defaults.p2p_distance,
                             no_gpudirect ? Distance::none : defaults.gpudirect_distance);
  const Hierarchy hierarchy = one_rank_per_gpu(nodes, topology.gpus.size());
  const Planner planner(
      hierarchy, forced, engine::fits_kernel,
      Machine::with(topology.network_rate(0), topology.network_rate(), topology.has_switch()),
      tuning);
  std::vector<uint64_t> sizes{bytes};
  if (bytes == 0) {
    for (sizes = {16}; sizes.back() < 1024 * MiB;) {
      sizes.push_back(sizes.back() * 4);
    }
  }
  if (graphviz) {
    draw(planner, hierarchy, gpus, bytes);
  } else {
    print_table(planner, hierarchy, gpus, sizes);
  }
  return 0;
}

} // namespace collgpu::tools
