#include "engine/device_scratch.h"

#include "device/queue.h"

namespace collgpu::engine {

DeviceScratch::DeviceScratch(Segments& segments)
    : table_(segments.create(sizeof(ExportTable))), exporter_(*table_.data<ExportTable>()),
      importer_(*table_.data<ExportTable>()) {}

bool DeviceScratch::prepare(const std::shared_ptr<device::Gpu>& gpu, device::Queue& queue,
                            const Waiter& waiter) {
  if (gpu == gpu_) {
    return address_ != 0;
  }
  if (gpu_ && gpu_->alive()) {
    return false;
  }
  registration.reset();
  tried_registration = false;
  importer_.unmap_all();
  exporter_.withdraw_all();
  gpu_ = gpu;
  ++generation_;
  address_ = 0;

  gpu->load_kernels();
  const uint64_t address = gpu->allocate(kBytes);
  queue.clear(address, kPlainOffset);
  waiter.until("the GPU", [&] { return queue.done(); });
  exported_ = exporter_.offer(*gpu, device::inspect(device::as_pointer(address)), kBytes,
                              Exporter::Terms::for_good);
  // Close to the end, so that every job of some length tests the restart.
  next_stamp = kLastStamp - 256 * kernels::kStampsPerRound;
  address_ = address;
  return true;
}

void DeviceScratch::restart_stamps(device::Queue& queue, const Waiter& waiter) {
  queue.clear(address_, kPlainOffset);
  waiter.until("the GPU", [&] { return queue.done(); });
  next_stamp = kernels::kStampsPerRound;
}

} // namespace collgpu::engine
