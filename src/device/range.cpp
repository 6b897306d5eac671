#include "device/range.h"

#include <nvtx3/nvToolsExt.h>

namespace collgpu::device {
namespace {

nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t handle = nvtxDomainCreateA("coll-gpu");
  return handle;
}

} // namespace

bool Range::find_profiler() { return domain() != nullptr; }

uint64_t Range::start(const char* name) {
  nvtxEventAttributes_t event{};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = name;
  return nvtxDomainRangeStartEx(domain(), &event);
}

void Range::end(uint64_t id) { nvtxDomainRangeEnd(domain(), id); }

} // namespace collgpu::device
