// What a plan's operands stand for in one call.
#pragma once

#include "engine/process.h"

namespace collgpu::engine {

/// A rank's memory, at its addresses in this process. Only what the plan uses is filled in.
struct RankMemory {
  uint64_t input = 0;
  uint64_t output = 0;
  uint64_t device_scratch = 0;
  uint64_t host_scratch = 0;
  uint64_t host_scratch_for_kernels = 0;
};

struct Bindings {
  kernels::Reduction reduction;
  int me = 0;
  std::vector<RankMemory> ranks;
  const Workspace* workspace = nullptr;
  device::Gpu* input_gpu = nullptr; ///< Null for host memory.
  device::Gpu* output_gpu = nullptr;
  /// If set, moves that touch device memory run there as kernels; otherwise they are plain copies.
  device::Gpu* kernel_gpu = nullptr;
  bool results_are_local = false; ///< See kernels::LaunchHeader.
  /// The default stream has not been drained, so the call's one kernel must queue behind it.
  bool follows_default_stream = false;
  bool time_sliced = false;
  const ucx::DeviceMemory* device_memory = nullptr; ///< Set if the lanes lie in device scratch.
  int gpu_blocks = 0;
  uint32_t stamp = 0;

  /// The GPU that holds the operand or, for a peer's memory, has it mapped. Null for host memory.
  [[nodiscard]] device::Gpu* gpu_of(const hier::Operand& operand) const {
    switch (operand.buffer) {
    case hier::Buffer::input:
      return input_gpu;
    case hier::Buffer::output:
      return output_gpu;
    case hier::Buffer::host_scratch:
      return nullptr;
    default:
      return kernel_gpu;
    }
  }

  /// Where `span` of a data operand starts, for one tile of one channel.
  [[nodiscard]] uint64_t address(const hier::Operand& operand, hier::Span span,
                                 const hier::Tiling& tiling, uint64_t tile, bool for_kernel) const {
    const RankMemory& memory = ranks[operand.owner];
    const uint64_t offset = static_cast<uint64_t>(operand.origin) + span.start;
    if (in_message(operand.buffer)) {
      return (operand.buffer == hier::Buffer::input ? memory.input : memory.output) +
             tile * tiling.tile + offset;
    }
    const uint64_t share =
        tile == 0 ? 0
                  : tile % tiling.channels * hier::channel_share(operand.buffer, tiling.channels);
    switch (operand.buffer) {
    case hier::Buffer::packets:
      return memory.device_scratch + DeviceScratch::kPacketsOffset + 2 * (share + offset);
    case hier::Buffer::device_scratch:
      return memory.device_scratch + DeviceScratch::kPlainOffset + share + offset;
    default:
      return (for_kernel ? memory.host_scratch_for_kernels : memory.host_scratch) + share + offset;
    }
  }
};

} // namespace collgpu::engine
