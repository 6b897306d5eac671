#include "hier/hwloc_machine.h"

#include "base/float_modes.h"

#include <hwloc.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <system_error>

namespace collgpu::hier {
namespace {

/// Its value is the remote bus id, or "switch", then GB/s. A GPU has one for each link.
constexpr const char* kNvLinkInfo = "CollGpuNVLink";
/// Virtual machines hide the link's speed.
constexpr double kUsualPcieRate = 16;

bool is_gpu(hwloc_obj_t device) {
  // The class is a 3D controller's, or a display's. Neither NVSwitches nor the GPUs' audio match.
  return device->attr->pcidev.vendor_id == 0x10de && device->attr->pcidev.class_id >> 8 == 0x03;
}

std::string bus_id_of(hwloc_obj_t device) {
  const auto& pci = device->attr->pcidev;
  std::array<char, 32> text{};
  (void)std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", pci.domain, pci.bus, pci.dev,
                      pci.func);
  return text.data();
}

hwloc_obj_t pci_device_of(hwloc_obj_t object) {
  while (object != nullptr && object->type != HWLOC_OBJ_PCI_DEVICE) {
    object = object->parent;
  }
  return object;
}

double pcie_rate_of(hwloc_obj_t device) {
  const bool known = device != nullptr && device->attr->pcidev.linkspeed > 0;
  return known ? device->attr->pcidev.linkspeed : kUsualPcieRate;
}

Distance distance(hwloc_topology_t hwloc, hwloc_obj_t a, hwloc_obj_t b) {
  for (hwloc_obj_t above_a = a->parent; above_a->type == HWLOC_OBJ_BRIDGE;
       above_a = above_a->parent) {
    for (hwloc_obj_t above_b = b->parent; above_b != nullptr; above_b = above_b->parent) {
      if (above_a == above_b) {
        const bool is_host = above_a->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_HOST;
        return is_host ? Distance::host_bridge : Distance::pci_switch;
      }
    }
  }
  hwloc_obj_t common = hwloc_get_common_ancestor_obj(hwloc, hwloc_get_non_io_ancestor_obj(hwloc, a),
                                                     hwloc_get_non_io_ancestor_obj(hwloc, b));
  const bool within_package =
      common->type != HWLOC_OBJ_MACHINE || hwloc_get_nbobjs_by_type(hwloc, HWLOC_OBJ_PACKAGE) <= 1;
  return within_package ? Distance::package : Distance::system;
}

void read_our_nvlinks(hwloc_obj_t device, Topology& topology, Topology::Gpu& gpu) {
  for (const hwloc_info_s& info : std::span(device->infos, device->infos_count)) {
    if (std::strcmp(info.name, kNvLinkInfo) != 0) {
      continue;
    }
    std::istringstream fields(info.value);
    fields.imbue(std::locale::classic());
    std::string remote;
    double rate = 0;
    if (!(fields >> remote >> rate) || rate <= 0 || rate > 1e4) {
      throw std::invalid_argument(std::string(kNvLinkInfo) + " of GPU " + gpu.bus_id + " is \"" +
                                  info.value + "\": expected a bus id or \"switch\", then GB/s");
    }
    const std::optional<int> peer = topology.find_gpu(remote);
    (peer ? gpu.nvlink_rates[*peer] : gpu.switch_rate) += rate;
  }
}

/// From a file written by an hwloc that has NVML. Its matrix has GPUs, switches and CPUs, in MB/s.
void read_hwlocs_nvlinks(hwloc_topology_t hwloc, Topology& topology) {
  hwloc_distances_s* matrix = nullptr;
  unsigned found = 1;
  if (hwloc_distances_get_by_name(hwloc, "NVLinkBandwidth", &found, &matrix, 0) != 0 ||
      found == 0) {
    return;
  }
  const auto gpu_at = [&](unsigned index) {
    hwloc_obj_t device = pci_device_of(matrix->objs[index]);
    return device != nullptr ? topology.find_gpu(bus_id_of(device)) : std::nullopt;
  };
  for (unsigned row = 0; row < matrix->nbobjs; ++row) {
    const std::optional<int> gpu = gpu_at(row);
    for (unsigned column = 0; gpu && column < matrix->nbobjs; ++column) {
      const double rate = static_cast<double>(matrix->values[row * matrix->nbobjs + column]) / 1e3;
      if (const std::optional<int> peer = gpu_at(column); peer && peer != gpu) {
        topology.gpus[*gpu].nvlink_rates[*peer] = rate;
      } else if (!peer && pci_device_of(matrix->objs[column]) != nullptr) {
        topology.gpus[*gpu].switch_rate += rate;
      }
    }
  }
  hwloc_distances_release(hwloc, matrix);
}

hwloc_topology_t create_topology() {
  hwloc_topology_t hwloc = nullptr;
  if (hwloc_topology_init(&hwloc) != 0) {
    throw std::system_error(errno, std::generic_category(), "hwloc_topology_init failed");
  }
  return hwloc;
}

} // namespace

HwlocMachine::HwlocMachine() : hwloc_(create_topology(), hwloc_topology_destroy) {
  hwloc_topology_set_flags(hwloc_.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  hwloc_topology_set_io_types_filter(hwloc_.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  hwloc_topology_set_cache_types_filter(hwloc_.get(), HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(hwloc_.get(), HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_NONE);
}

void HwlocMachine::bind_near(const std::string& gpu_bus_id) const {
  hwloc_obj_t gpu = hwloc_get_pcidev_by_busidstring(hwloc_.get(), gpu_bus_id.c_str());
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> cores(hwloc_bitmap_alloc(),
                                                                        hwloc_bitmap_free);
  if (gpu != nullptr && hwloc_get_cpubind(hwloc_.get(), cores.get(), HWLOC_CPUBIND_PROCESS) == 0) {
    hwloc_bitmap_and(cores.get(), cores.get(),
                     hwloc_get_non_io_ancestor_obj(hwloc_.get(), gpu)->cpuset);
    hwloc_set_cpubind(hwloc_.get(), cores.get(), HWLOC_CPUBIND_PROCESS); // It refuses an empty set.
  }
}

HwlocMachine HwlocMachine::discover() {
  const base::StandardFloatModes modes; // HWLOC_XMLFILE makes this read a file too.
  HwlocMachine machine;
  // These would start the GPUs' runtimes, or move the thread from core to core.
  for (const char* component : {"cuda", "nvml", "opencl", "gl", "levelzero", "rsmi", "x86"}) {
    hwloc_topology_set_components(machine.hwloc_.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                  component);
  }
  if (hwloc_topology_load(machine.hwloc_.get()) != 0) {
    throw std::system_error(errno, std::generic_category(), "hwloc_topology_load failed");
  }
  return machine;
}

HwlocMachine HwlocMachine::load(const std::string& path) {
  const base::StandardFloatModes modes; // libxml2 divides by zero when it starts.
  if (!std::ifstream(path)) {
    throw std::invalid_argument("cannot read " + path + ": " + std::strerror(errno));
  }
  HwlocMachine machine;
  if (hwloc_topology_set_xml(machine.hwloc_.get(), path.c_str()) != 0 ||
      hwloc_topology_load(machine.hwloc_.get()) != 0) {
    throw std::invalid_argument(path +
                                " is not a topology that hwloc can read. Write one with collgpu "
                                "info --dump, or set HWLOC_XML_VERBOSE=1 to see what is wrong");
  }
  return machine;
}

void HwlocMachine::save(const std::string& path) const {
  if (hwloc_topology_export_xml(hwloc_.get(), path.c_str(), 0) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + path);
  }
}

void HwlocMachine::add_nvlink(const std::string& gpu_bus_id, const std::string& remote_bus_id,
                              double rate) {
  if (hwloc_obj_t gpu = hwloc_get_pcidev_by_busidstring(hwloc_.get(), gpu_bus_id.c_str())) {
    hwloc_obj_add_info(gpu, kNvLinkInfo,
                       (remote_bus_id + ' ' + std::to_string(static_cast<int>(rate))).c_str());
  }
}

Topology HwlocMachine::topology() const {
  hwloc_topology_t hwloc = hwloc_.get();
  std::vector<hwloc_obj_t> gpus;
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_pcidev(hwloc, device)) != nullptr;) {
    if (is_gpu(device)) {
      gpus.push_back(device);
    }
  }
  std::sort(gpus.begin(), gpus.end(), [](auto a, auto b) { return bus_id_of(a) < bus_id_of(b); });

  Topology topology;
  std::vector<hwloc_obj_t> nics;
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_osdev(hwloc, device)) != nullptr;) {
    const char* state = hwloc_obj_get_info_by_name(device, "Port1State");
    const bool active = state == nullptr || std::strcmp(state, "4") == 0;
    if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS && active &&
        pci_device_of(device) != nullptr) {
      nics.push_back(pci_device_of(device));
      // A NIC's port is about 0.8 of its slot: 400 Gbit/s on 63 GB/s.
      topology.nics.push_back({device->name, 0.8 * pcie_rate_of(nics.back())});
    }
  }

  for (hwloc_obj_t device : gpus) {
    Topology::Gpu& gpu = topology.gpus.emplace_back();
    gpu.bus_id = bus_id_of(device);
    gpu.pcie_rate = std::max(pcie_rate_of(device), kUsualPcieRate); // An idle GPU slows its link.
    gpu.nvlink_rates.resize(gpus.size());
    for (hwloc_obj_t other : gpus) {
      gpu.to_gpus.push_back(distance(hwloc, device, other));
    }
    for (hwloc_obj_t nic : nics) {
      gpu.to_nics.push_back(distance(hwloc, device, nic));
    }
  }
  if (std::none_of(gpus.begin(), gpus.end(),
                   [](auto gpu) { return hwloc_obj_get_info_by_name(gpu, kNvLinkInfo); })) {
    read_hwlocs_nvlinks(hwloc, topology);
  }
  for (size_t i = 0; i < gpus.size(); ++i) {
    read_our_nvlinks(gpus[i], topology, topology.gpus[i]);
  }
  return topology;
}

} // namespace collgpu::hier
