// A node's GPUs and NICs, and how they are connected.
#pragma once

#include "hier/hierarchy.h"

#include <array>
#include <optional>
#include <string>

namespace collgpu::hier {

/// How far apart two PCI devices are, named by the largest thing that their traffic must cross.
/// As a limit, `none` allows nothing, and `any` also allows devices whose place is unknown.
enum class Distance : uint8_t { none, pci_switch, host_bridge, package, system, any };

constexpr std::array<std::string_view, 6> kDistanceNames{"none",    "switch", "bridge",
                                                         "package", "system", "any"};

inline std::string name_of(Distance distance) {
  return std::string(kDistanceNames[static_cast<size_t>(distance)]);
}

/// Rates are in GB/s, in each direction, as the hardware states them.
struct Topology {
  struct Gpu {
    std::string bus_id; ///< As in "0000:3b:00.0".
    double pcie_rate = 0;
    double switch_rate = 0;           ///< Of its links to NVSwitches together.
    std::vector<double> nvlink_rates; ///< By GPU, of direct links.
    std::vector<Distance> to_gpus;
    std::vector<Distance> to_nics;
  };
  /// An RDMA device.
  struct Nic {
    std::string name;
    double rate = 0;
  };

  std::vector<Gpu> gpus; ///< In the order of their bus ids.
  std::vector<Nic> nics;

  [[nodiscard]] std::optional<int> find_gpu(std::string_view bus_id) const;
  /// NVLink is used however far apart the GPUs are on PCI, unless the limit is `none`.
  [[nodiscard]] PeerLink link(int from, int to, Distance limit) const;
  /// The nearest of the fastest NICs. GPUs that are equally near divide them, or share one.
  [[nodiscard]] std::vector<int> nics_of(int gpu) const;
  [[nodiscard]] std::vector<std::string> nic_names_of(int gpu) const;
  /// Whether every GPU reaches every other at full rate.
  [[nodiscard]] bool has_switch() const { return gpus.size() <= 2 || gpus[0].switch_rate > 0; }
  /// Drops the other NICs. Throws std::invalid_argument if one is not there.
  void keep_nics(const std::vector<std::string>& names);
  /// Of a GPU's NICs together, and of the node's.
  [[nodiscard]] double network_rate(int gpu) const;
  [[nodiscard]] double network_rate() const;
};

} // namespace collgpu::hier
