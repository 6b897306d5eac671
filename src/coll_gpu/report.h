// The table that coll_gpu_report prints at finalize.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

namespace collgpu::component {

struct Path {
  std::string name;   ///< An algorithm, "staged" or "stock".
  std::string detail; ///< Where the algorithm ran, or why the call was staged.

  auto operator<=>(const Path&) const = default;
};

class Report {
public:
  void add(std::string collective, Path path, uint64_t bytes, double seconds);
  [[nodiscard]] std::string table(int rank) const;

private:
  struct Totals {
    uint64_t calls = 0;
    uint64_t bytes = 0;
    double seconds = 0;
  };

  std::mutex mutex_;
  std::map<std::pair<std::string, Path>, Totals> lines_;
};

} // namespace collgpu::component
