#include "engine/site.h"

#include "device/nvlink.h"
#include "ucx_glue/memory_domains.h"

namespace collgpu::engine {

hier::HwlocMachine discover_machine() {
  hier::HwlocMachine machine = hier::HwlocMachine::discover();
  // NVML is slow to start, and one GPU has no peers.
  if (machine.topology().gpus.size() > 1) {
    for (const device::NvLink& link : device::find_nvlinks()) {
      machine.add_nvlink(link.gpu_bus_id, link.remote_bus_id, link.rate);
    }
  }
  return machine;
}

GpuDirectVerdict judge_gpudirect(const hier::Topology& topology, std::optional<int> gpu,
                                 hier::Distance limit) {
  if (limit == hier::Distance::any) {
    return {true};
  }
  if (!gpu || topology.nics.empty()) {
    return {false, gpu ? "there is no active RDMA device" : "hwloc does not see the GPU"};
  }
  for (const int nic : topology.nics_of(*gpu)) {
    const std::string& name = topology.nics[nic].name;
    if (const hier::Distance distance = topology.gpus[*gpu].to_nics[nic]; distance > limit) {
      return {false, name + " is at distance \"" + name_of(distance) +
                         "\", beyond coll_gpu_gpudirect_distance"};
    }
    if (!ucx::registers_gpu_memory(name)) {
      return {false, name + " cannot register GPU memory", true};
    }
  }
  return {true};
}

} // namespace collgpu::engine
