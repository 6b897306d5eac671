// The live NVLinks, from NVML.
#pragma once

#include <string>
#include <vector>

namespace collgpu::device {

struct NvLink {
  std::string gpu_bus_id;
  std::string remote_bus_id; ///< "switch" where NVML does not say.
  double rate;               ///< GB/s in each direction.
};

/// None if there is no NVML. It sees GPUs that CUDA_VISIBLE_DEVICES hides, and starts no context.
std::vector<NvLink> find_nvlinks();

} // namespace collgpu::device
