#include "device/nvlink.h"

#include <dlfcn.h>

#include <array>
#include <cstdio>

namespace collgpu::device {
namespace {

/// nvmlPciInfo_t. The toolkit's compiler packages do not have NVML's header.
struct PciInfo {
  std::array<char, 16> legacy_text;
  unsigned domain;
  unsigned bus;
  unsigned device;
  std::array<unsigned, 2> ids;
  std::array<char, 32> text;

  [[nodiscard]] std::string bus_id() const {
    std::array<char, 32> id{};
    (void)std::snprintf(id.data(), id.size(), "%04x:%02x:%02x.0", domain, bus, device);
    return id.data();
  }
};

template <class... Arguments> bool call(const char* function, Arguments... arguments) {
  static void* const nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  void* address = nvml != nullptr ? dlsym(nvml, function) : nullptr;
  return address != nullptr && reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) == 0;
}

void add_links_of(void* gpu, std::vector<NvLink>& links) {
  constexpr unsigned kMostLinks = 18;
  PciInfo own{};
  int major = 0;
  int minor = 0;
  if (!call("nvmlDeviceGetPciInfo_v3", gpu, &own) ||
      !call("nvmlDeviceGetCudaComputeCapability", gpu, &major, &minor)) {
    return;
  }
  for (unsigned link = 0; link < kMostLinks; ++link) {
    int enabled = 0;
    if (call("nvmlDeviceGetNvLinkState", gpu, link, &enabled) && enabled != 0) {
      PciInfo remote{};
      const bool known = call("nvmlDeviceGetNvLinkRemotePciInfo_v2", gpu, link, &remote);
      links.push_back(
          {own.bus_id(), known ? remote.bus_id() : "switch", major >= 10 ? 50.0 : 25.0});
    }
  }
}

} // namespace

std::vector<NvLink> find_nvlinks() {
  std::vector<NvLink> links;
  if (!call("nvmlInit_v2")) {
    return links;
  }
  unsigned gpus = 0;
  call("nvmlDeviceGetCount_v2", &gpus);
  for (unsigned index = 0; index < gpus; ++index) {
    if (void* gpu = nullptr; call("nvmlDeviceGetHandleByIndex_v2", index, &gpu)) {
      add_links_of(gpu, links);
    }
  }
  call("nvmlShutdown");
  return links;
}

} // namespace collgpu::device
