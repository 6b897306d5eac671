#include "tools/binding.h"

#include "hier/hwloc_machine.h"
#include "tools/application.h"
#include "tools/options.h"
#include "ucx_glue/worker.h"

#include <algorithm>
#include <array>
#include <set>

namespace collgpu::tools {
namespace {

struct Target {
  std::string_view name;
};
constexpr std::array kTargets{Target{"gpu"}, Target{"cores"}, Target{"nics"}};

// Within a Slurm job, mpirun's ranks inherit the number of their daemon's task.
int local_rank() {
  for (const char* variable : {"OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
    if (const char* value = std::getenv(variable)) {
      return static_cast<int>(parse_number(value, 0, 1 << 20));
    }
  }
  throw UsageError("--bind needs mpirun or srun, to tell the rank's place on its node");
}

/// The others stay visible, since CUDA maps no memory from a GPU that a process does not see.
void make_first(int gpu, int gpus) {
  const char* given = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<std::string> visible = split_list(given != nullptr ? given : "");
  while (std::ssize(visible) < gpus) {
    visible.push_back(std::to_string(visible.size()));
  }
  visible.resize(gpus);
  std::rotate(visible.begin(), visible.begin() + gpu, visible.end());
  std::string list;
  for (const std::string& name : visible) {
    list.append(list.empty() ? "" : ",").append(name);
  }
  setenv("CUDA_VISIBLE_DEVICES", list.c_str(), 1);
}

} // namespace

void bind_rank(const std::string& wishes) {
  std::set<std::string_view> wanted;
  for (const std::string& word : split_list(wishes)) {
    wanted.insert(parse_name(word, kTargets).name);
  }
  const int rank = local_rank();
  int gpus = 0;
  CUdevice device = 0;
  std::array<char, 32> bus_id{};
  COLLGPU_APP_CUDA(cuInit, 0);
  COLLGPU_APP_CUDA(cuDeviceGetCount, &gpus);
  COLLGPU_APP_CUDA(cuDeviceGet, &device, rank % gpus);
  COLLGPU_APP_CUDA(cuDeviceGetPCIBusId, bus_id.data(), static_cast<int>(bus_id.size()), device);
  if (wanted.contains("gpu")) {
    make_first(rank % gpus, gpus);
  }

  const hier::HwlocMachine machine = hier::HwlocMachine::discover();
  if (wanted.contains("cores")) {
    machine.bind_near(bus_id.data());
  }
  const hier::Topology topology = machine.topology();
  const std::optional<int> gpu = topology.find_gpu(bus_id.data());
  if (wanted.contains("nics") && gpu && !topology.nics.empty()) {
    setenv("UCX_NET_DEVICES", ucx::net_devices(topology.nic_names_of(*gpu)).c_str(), 1);
  }
}

} // namespace collgpu::tools
