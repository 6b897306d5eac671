// What the benchmark prints: a table for people, or CSV.
#pragma once

#include "tools/bench_case.h"

namespace collgpu::tools {

class BenchTable {
public:
  /// Prints a heading, unless it is the one that stands above. `place` is that of the buffers.
  void begin(const BenchOptions& options, int ranks, const std::string& library,
             const std::string& place);
  void add_row(const BenchCase& timed, const std::vector<double>& times, uint64_t wrong) const;

private:
  const BenchOptions* options_ = nullptr;
  int ranks_ = 0;
  std::vector<std::string> columns_; ///< The times that follow the first in a row.
  std::string heading_;
};

} // namespace collgpu::tools
