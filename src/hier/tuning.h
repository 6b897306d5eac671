// What `collgpu tune` has measured on a cluster, and the file that holds it.
#pragma once

#include "hier/cost_model.h"
#include "hier/forced.h"

#include <iosfwd>
#include <map>

namespace collgpu::hier {

struct Tuning {
  /// Zero where it was not measured. Microseconds and GB/s.
  double network_latency = 0;
  double lane_rate = 0;
  double node_rate = 0;

  /// The crossovers hold for communicators of this shape.
  int nodes = 0;
  int ranks = 0;
  std::map<uint64_t, Forced> from_bytes;

  /// Throws std::invalid_argument, with the line and the cause.
  static Tuning parse(std::istream& text);
  static Tuning load(const std::string& path);
  [[nodiscard]] std::string text() const;

  void apply_to(Machine& machine) const;
  [[nodiscard]] Forced best_for(const Hierarchy& hierarchy, uint64_t bytes) const;
};

} // namespace collgpu::hier
