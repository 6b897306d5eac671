#include "engine/marks.h"

namespace collgpu::engine {

std::vector<device::Mark> mark_default_streams(Call& call, device::Gpus& gpus) {
  std::vector<device::Mark> marks;
  std::shared_ptr<device::Gpu> marked;
  for (Side* side : {&call.input, &call.output}) {
    if (const std::shared_ptr<device::Gpu> gpu = gpus.find(side->lowest)) {
      side->lowest.context = gpu->context();
      if (std::exchange(marked, gpu) != gpu) {
        marks.emplace_back(gpu);
      }
    }
  }
  return marks;
}

void wait_for(std::span<const device::Mark> marks, const Waiter& waiter) {
  for (const device::Mark& mark : marks) {
    waiter.until("work on the default stream", [&] { return mark.reached(); });
  }
}

} // namespace collgpu::engine
