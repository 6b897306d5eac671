// The subcommands of collgpu. Each gets its own arguments, its name first, and gives an exit
// status.
#pragma once

#include <iostream>
#include <stdexcept>
#include <string>

namespace collgpu::tools {

/// The command line is wrong.
class UsageError : public std::invalid_argument {
public:
  using std::invalid_argument::invalid_argument;
};

constexpr int kUsageStatus = 2;

/// To standard error in one write, since a launcher merges all the ranks' streams as they come.
inline void tell(const std::string& line) { std::cerr << line + '\n'; }

int run_exec(int argc, char** argv);
int run_bench(int argc, char** argv);
int run_info(int argc, char** argv);
int run_plan(int argc, char** argv);
int run_tune(int argc, char** argv);

} // namespace collgpu::tools
