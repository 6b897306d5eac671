// What the node that we run on has, from hwloc, NVML and UCX.
#pragma once

#include "hier/hwloc_machine.h"

namespace collgpu::engine {

hier::HwlocMachine discover_machine();

struct GpuDirectVerdict {
  bool usable = false;
  std::string obstacle{};
  bool curable = false; ///< The hardware is there, so the user should hear of the obstacle.
};

/// Whether all of a GPU's NICs are near enough and can register its memory.
GpuDirectVerdict judge_gpudirect(const hier::Topology& topology, std::optional<int> gpu,
                                 hier::Distance limit);

} // namespace collgpu::engine
