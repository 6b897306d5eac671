// A node as hwloc describes it: discovered, or loaded from hwloc's XML.
#pragma once

#include "hier/topology.h"

#include <memory>

struct hwloc_topology;

namespace collgpu::hier {

class HwlocMachine {
public:
  static HwlocMachine discover();
  /// Throws std::invalid_argument, with the cause.
  static HwlocMachine load(const std::string& path);
  void save(const std::string& path) const;

  /// Distributions build hwloc without NVML, so we note NVLinks on the GPU's PCI device, where they
  /// are saved with the rest. A link to anything but a GPU goes to a switch.
  void add_nvlink(const std::string& gpu_bus_id, const std::string& remote_bus_id, double rate);

  [[nodiscard]] Topology topology() const;
  /// Narrows this process's cores to those near the GPU. If it has none there, they stay.
  void bind_near(const std::string& gpu_bus_id) const;

private:
  HwlocMachine();

  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> hwloc_;
};

} // namespace collgpu::hier
