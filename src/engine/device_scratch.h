// The process's device scratch, shared among its communicators.
#pragma once

#include "engine/exporter.h"
#include "engine/importer.h"
#include "engine/segment.h"
#include "engine/wait.h"
#include "hier/plan.h"
#include "kernels/launch.h"
#include "ucx_glue/worker.h"

namespace collgpu::engine {

/// Lies in the first context that needs it, and moves on when that context ends. One call holds
/// it at a time, and with it the right to run kernels and to export and import memory.
class DeviceScratch {
public:
  // Flags, a counter of finished blocks for each queue, packets, plain scratch.
  static constexpr uint64_t kCountersOffset =
      uint64_t{hier::kMaxKernelChannels} * kernels::kFlagBytes;
  static constexpr uint64_t kPacketsOffset = hier::MiB;
  static constexpr uint64_t kPlainOffset =
      kPacketsOffset + 2 * hier::capacity(hier::Buffer::packets);
  static constexpr uint64_t kBytes = kPlainOffset + hier::capacity(hier::Buffer::device_scratch);
  static_assert(kCountersOffset + hier::kMaxHostChannels * sizeof(uint32_t) <= kPacketsOffset);

  /// Stamps start again before they can wrap.
  static constexpr uint32_t kLastStamp = 1U << 31;

  explicit DeviceScratch(Segments& segments);

  /// Allocates if need be. False if the scratch is in another context or could not be had in this
  /// one; the first such failure throws.
  bool prepare(const std::shared_ptr<device::Gpu>& gpu, device::Queue& queue, const Waiter& waiter);
  /// Zeroes the flags and packets, and starts the stamps again.
  void restart_stamps(device::Queue& queue, const Waiter& waiter);

  [[nodiscard]] const std::shared_ptr<device::Gpu>& gpu() const { return gpu_; }
  /// Changes whenever the scratch moves. Never zero.
  [[nodiscard]] uint32_t generation() const { return generation_; }
  [[nodiscard]] uint64_t address() const { return address_; }
  [[nodiscard]] Exported exported() const { return exported_; }
  [[nodiscard]] int table_id() const { return table_.id(); }
  Exporter& exporter() { return exporter_; }
  Importer& importer() { return importer_; }

  /// Above every stamp that peers have written here.
  uint32_t next_stamp = 0;
  std::optional<ucx::DeviceMemory> registration;
  bool tried_registration = false;

private:
  const Segment& table_;
  std::shared_ptr<device::Gpu> gpu_;
  // Our mappings go first, so that no peer waits for us while we wait for it.
  Exporter exporter_;
  Importer importer_;
  uint32_t generation_ = 0;
  uint64_t address_ = 0;
  Exported exported_;
};

} // namespace collgpu::engine
