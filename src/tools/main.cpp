#include "tools/commands.h"

#include <algorithm>
#include <array>
#include <iomanip>
#include <iostream>
#include <string_view>

namespace collgpu::tools {
namespace {

struct Command {
  std::string_view name;
  int (*run)(int, char**);
  const char* summary;
};

constexpr std::array kCommands{
    Command{"exec", run_exec, "run a program with the component: mpirun -np 4 collgpu exec ./app"},
    Command{"bench", run_bench, "time and check any collective, or NCCL's allreduce"},
    Command{"info", run_info, "describe this node's GPUs and NICs, and what works"},
    Command{"plan", run_plan, "predict algorithms and times for a described cluster"},
    Command{"tune", run_tune, "measure a cluster and write a tuning file"},
};

void print_usage(std::ostream& out) {
  out << "Usage: collgpu COMMAND [--help | ARGUMENTS...]\n       collgpu --version\n\n";
  for (const Command& command : kCommands) {
    out << "  " << std::left << std::setw(7) << command.name << command.summary << '\n';
  }
}

int run(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name == "--version") {
    std::cout << PACKAGE_STRING "\n";
    return 0;
  }
  if (name == "--help" || name == "-h") {
    print_usage(std::cout);
    return 0;
  }
  for (const Command& command : kCommands) {
    if (command.name == name) {
      return command.run(argc - 1, argv + 1);
    }
  }
  print_usage(std::cerr);
  throw UsageError(name.empty() ? "no command given" : "no such command: " + std::string(name));
}

} // namespace
} // namespace collgpu::tools

int main(int argc, char** argv) {
  try {
    return collgpu::tools::run(argc, argv);
  } catch (const collgpu::tools::UsageError& error) {
    collgpu::tools::tell(std::string("collgpu: ") + error.what());
    return collgpu::tools::kUsageStatus;
  } catch (const std::exception& error) {
    collgpu::tools::tell(std::string("collgpu: ") + error.what());
    return 1;
  }
}
