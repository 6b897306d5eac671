// What a rank holds for the length of a call.
#pragma once

#include "engine/process.h"

namespace collgpu::engine {

/// Which ranks expect to queue their kernel behind the default stream instead of draining it.
enum class Shortcut { none, first_rank, every_rank };

struct Holdings {
  Lease<Workspace> workspace;
  std::shared_ptr<device::Gpu> input_gpu;
  std::shared_ptr<device::Gpu> output_gpu;
  Lease<Process::Scratch> scratch; ///< Only if kernels can serve all the rank's data.
  Shortcut shortcut = Shortcut::none;
  bool drained = false;
  bool unmaps = false; ///< Peers' buffers are mapped for this call only.

  [[nodiscard]] const std::shared_ptr<device::Gpu>& either_gpu() const {
    return input_gpu ? input_gpu : output_gpu;
  }

  void drain_default_streams(const Waiter& waiter) {
    if (std::exchange(drained, true)) {
      return;
    }
    for (const device::Gpu* gpu :
         {input_gpu.get(), output_gpu != input_gpu ? output_gpu.get() : nullptr}) {
      if (gpu != nullptr) {
        waiter.until("work on the default stream", [&] { return gpu->default_stream_idle(); });
      }
    }
  }
};

} // namespace collgpu::engine
