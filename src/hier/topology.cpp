#include "hier/topology.h"

#include <strings.h>

#include <algorithm>
#include <set>
#include <stdexcept>

namespace collgpu::hier {

std::optional<int> Topology::find_gpu(std::string_view bus_id) const {
  const auto found = std::find_if(gpus.begin(), gpus.end(), [&](const Gpu& gpu) {
    return strcasecmp(gpu.bus_id.c_str(), std::string(bus_id).c_str()) == 0;
  });
  return found == gpus.end() ? std::nullopt : std::optional(static_cast<int>(found - gpus.begin()));
}

PeerLink Topology::link(int from, int to, Distance limit) const {
  const Gpu& a = gpus[from];
  const Gpu& b = gpus[to];
  const auto make = [](LinkKind kind, double rate) {
    return PeerLink{kind, static_cast<uint16_t>(std::max(rate, 1.0))};
  };
  if (limit == Distance::none) {
    return {LinkKind::none, 0};
  }
  if (a.switch_rate > 0 && b.switch_rate > 0) {
    return make(LinkKind::nvswitch, std::min(a.switch_rate, b.switch_rate));
  }
  if (a.nvlink_rates[to] > 0) {
    return make(LinkKind::nvlink, a.nvlink_rates[to]);
  }
  if (a.to_gpus[to] > limit) {
    return {LinkKind::none, 0};
  }
  // Peer writes that cross between packages get about half the rate.
  return make(LinkKind::pcie,
              std::min(a.pcie_rate, b.pcie_rate) / (a.to_gpus[to] == Distance::system ? 2 : 1));
}

std::vector<int> Topology::nics_of(int gpu) const {
  // A slower NIC beside fast ones is usually for storage, and on another network.
  double fastest = 0;
  for (const Nic& nic : nics) {
    fastest = std::max(fastest, nic.rate);
  }
  const auto nearest = [&](const Gpu& of) {
    std::vector<int> found;
    for (const int nic : first_ranks(static_cast<int>(nics.size()))) {
      if (nics[nic].rate < 0.75 * fastest ||
          (!found.empty() && of.to_nics[nic] > of.to_nics[found[0]])) {
        continue;
      }
      if (!found.empty() && of.to_nics[nic] < of.to_nics[found[0]]) {
        found.clear();
      }
      found.push_back(nic);
    }
    return found;
  };
  std::vector<int> near = nearest(gpus[gpu]);
  const auto alike = [&](const Gpu& other) { return nearest(other) == near; };
  const auto sharers = std::count_if(gpus.begin(), gpus.end(), alike);
  const auto position = std::count_if(gpus.begin(), gpus.begin() + gpu, alike);
  const auto first = position * std::ssize(near) / sharers;
  const auto end = std::max(first + 1, (position + 1) * std::ssize(near) / sharers);
  return near.empty() ? near : std::vector(near.begin() + first, near.begin() + end);
}

std::vector<std::string> Topology::nic_names_of(int gpu) const {
  std::vector<std::string> names;
  for (const int nic : nics_of(gpu)) {
    names.push_back(nics[nic].name);
  }
  return names;
}

void Topology::keep_nics(const std::vector<std::string>& names) {
  std::vector<int> kept;
  for (const std::string& name : names) {
    const auto found =
        std::find_if(nics.begin(), nics.end(), [&](const Nic& nic) { return nic.name == name; });
    if (found == nics.end()) {
      throw std::invalid_argument("this node has no active RDMA device " + name +
                                  "; see collgpu info");
    }
    kept.push_back(static_cast<int>(found - nics.begin()));
  }
  const auto select = [&](auto& by_nic) {
    std::remove_reference_t<decltype(by_nic)> selected;
    selected.reserve(kept.size());
    for (const int nic : kept) {
      selected.push_back(by_nic[nic]);
    }
    by_nic = selected;
  };
  select(nics);
  for (Gpu& gpu : gpus) {
    select(gpu.to_nics);
  }
}

double Topology::network_rate(int gpu) const {
  double rate = 0;
  for (const int nic : nics_of(gpu)) {
    rate += nics[nic].rate;
  }
  return std::min(rate, gpus[gpu].pcie_rate);
}

double Topology::network_rate() const {
  std::set<std::vector<int>> counted;
  double rate = 0;
  for (const int gpu : first_ranks(static_cast<int>(gpus.size()))) {
    rate += counted.insert(nics_of(gpu)).second ? network_rate(gpu) : 0;
  }
  return rate;
}

} // namespace collgpu::hier
