// The subcommands of collgpu. Each gets its own arguments, its name first, and gives an exit
// status.
#pragma once

#include <stdexcept>

namespace collgpu::tools {

/// The command line is wrong.
class UsageError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

constexpr int kUsageStatus = 2;

int run_exec(int argc, char** argv);
int run_bench(int argc, char** argv);

} // namespace collgpu::tools
