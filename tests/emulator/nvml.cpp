// The part of NVML that the product uses. Every GPU has six links to a switch.
#include "tests/emulator/configuration.h"
#include "tests/emulator/failures.h"

#include <array>
#include <cstdint>
#include <string>

namespace {

constexpr int kUnknownError = 999;
constexpr unsigned kLinks = 6;

struct PciInfo {
  std::array<char, 16> legacy_text;
  std::array<unsigned, 3> domain_bus_device;
};

template <class Body> int answer(const char* function, Body body) {
  if (emulator::should_fail(function)) {
    return kUnknownError;
  }
  body();
  return 0;
}

} // namespace

extern "C" {

int nvmlInit_v2() {
  return answer(__func__, [] {});
}
int nvmlShutdown() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) {
  return answer(__func__, [&] { *count = emulator::gpu_count(); });
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** gpu) {
  return answer(__func__, [&] { *gpu = reinterpret_cast<void*>(uintptr_t{index} + 1); });
}
int nvmlDeviceGetPciInfo_v3(void* gpu, PciInfo* info) {
  const std::string id =
      emulator::bus_id_of(static_cast<int>(reinterpret_cast<uintptr_t>(gpu)) - 1);
  const auto field = [&](size_t at) { return unsigned(std::stoul(id.substr(at), nullptr, 16)); };
  return answer(__func__, [&] { info->domain_bus_device = {field(0), field(5), field(8)}; });
}
int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  *minor = 0;
  return answer(__func__, [&] { *major = 9; });
}
int nvmlDeviceGetNvLinkState(void*, unsigned link, int* enabled) {
  return answer(__func__, [&] { *enabled = link < kLinks ? 1 : 0; });
}
int nvmlDeviceGetNvLinkRemotePciInfo_v2(void*, unsigned, PciInfo* info) {
  return answer(__func__, [&] { info->domain_bus_device = {0xffff, 0xff, 0x1f}; });
}

} // extern "C"
