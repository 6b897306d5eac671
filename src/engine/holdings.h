// What a rank holds for the length of a call.
#pragma once

#include "engine/default_streams.h"
#include "engine/process.h"

namespace collgpu::engine {

/// Which ranks expect to queue their kernel behind the default stream instead of draining it.
enum class Shortcut { none, first_rank, every_rank };

struct Holdings {
  Lease<Workspace> workspace;
  CallGpus gpus;
  DefaultStreams* default_streams = nullptr; ///< A request's, or else the next.
  std::optional<DefaultStreams> own_default_streams;
  bool forgoes_scratch = false;
  Lease<Process::Scratch> scratch; ///< Only if kernels can serve all the rank's data.
  Shortcut shortcut = Shortcut::none;
  bool unmaps = false; ///< Peers' buffers are mapped for this call only.

  [[nodiscard]] const std::shared_ptr<device::Gpu>& either_gpu() const {
    return gpus[gpus[0] ? 0 : 1];
  }
  [[nodiscard]] bool has_two_gpus() const { return gpus[1] && gpus[1] != either_gpu(); }
};

} // namespace collgpu::engine
