// What a plan's operands stand for in one call.
#pragma once

#include "engine/block_directory.h"
#include "engine/default_streams.h"
#include "engine/process.h"

namespace collgpu::engine {

/// A rank's memory, at its addresses in this process. Only what the plan uses is filled in.
struct RankMemory {
  std::array<uint64_t, 2> sides{}; ///< The lowest bytes of a peer's input and output.
  uint64_t device_scratch = 0;
  uint64_t host_scratch = 0;
  uint64_t host_scratch_for_kernels = 0;
};

struct Bindings {
  const Call* call = nullptr;
  int me = 0;
  std::vector<RankMemory> ranks;
  BlockDirectory directory; ///< If it is empty, plans touch only regular blocks of peers.
  const Workspace* workspace = nullptr;
  std::array<device::Gpu*, 2> gpus{}; ///< See CallGpus.
  /// If set, moves that touch device memory run there as kernels; otherwise they are plain copies.
  device::Gpu* kernel_gpu = nullptr;
  /// Without that: where a launch may stand in for short copies.
  device::Gpu* copying_gpu = nullptr;
  int gpu_sharers = 1;
  bool launches_early = false;    ///< See EarlyLaunch.
  bool results_are_local = false; ///< See kernels::Ending.
  /// If they are not drained, the plan has one tile, and its first work on the GPU must follow
  /// them.
  DefaultStreams* default_streams = nullptr;
  bool time_sliced = false;
  const ucx::DeviceMemory* device_memory = nullptr; ///< Set if the lanes lie in device scratch.
  int wave_blocks = 0;                              ///< That a launch of one wave may keep running.
  bool queues_blocks = false; ///< A long wave may have more, which take turns.
  int resident_blocks = 0;    ///< See hier::NodeGpus.
  int most_blocks = 0;        ///< See Settings.
  uint32_t stamp = 0;

  /// Null if the call can launch no kernels.
  [[nodiscard]] device::Gpu* launching_gpu() const {
    return kernel_gpu != nullptr ? kernel_gpu : copying_gpu;
  }
  [[nodiscard]] uint64_t bytes_of(const hier::Operand& block) const {
    return !directory.empty()  ? directory.at(block.buffer, block.owner, block.block).bytes
           : block.owner == me ? own(block).bytes
                               : call->shape.bytes;
  }
  [[nodiscard]] uint64_t length_of(const hier::Step& step, const hier::Tiling& tiling,
                                   uint64_t tile) const {
    return tiling.length_of(step, tile, [&](auto& block) { return bytes_of(block); });
  }
  [[nodiscard]] Block own(const hier::Operand& block) const {
    return call->side(block.buffer)[block.block];
  }
  [[nodiscard]] bool has_layout(const hier::Operand& operand) const {
    return in_message(operand.buffer) && operand.owner == me && own(operand).layout != nullptr;
  }

  /// The GPU that holds the operand or, for a peer's memory, has it mapped. Null for host memory.
  [[nodiscard]] device::Gpu* gpu_of(const hier::Operand& operand) const {
    if (operand.buffer == hier::Buffer::host_scratch) {
      return nullptr;
    }
    if (kernel_gpu != nullptr || own(operand).where == Where::host) {
      return kernel_gpu;
    }
    return gpus[static_cast<size_t>(operand.buffer)];
  }

  /// That of the first operand that has one.
  [[nodiscard]] device::Gpu* gpu_of(std::span<const hier::Operand> operands) const {
    for (const hier::Operand& operand : operands) {
      if (device::Gpu* gpu = gpu_of(operand)) {
        return gpu;
      }
    }
    return nullptr;
  }

  [[nodiscard]] uint64_t start_of(const hier::Operand& block) const {
    if (block.owner == me) {
      return own(block).address;
    }
    return ranks[block.owner].sides[static_cast<size_t>(block.buffer)] +
           (directory.empty() ? block.block * call->shape.bytes
                              : directory.at(block.buffer, block.owner, block.block).offset);
  }

  /// Of any rank's block, if the directory has nests.
  [[nodiscard]] kernels::Strided strided(const hier::Operand& block) const {
    return directory.locate(
        block, block.owner == me ? call->side(block.buffer).lowest.address
                                 : ranks[block.owner].sides[static_cast<size_t>(block.buffer)]);
  }

  /// Where `span` of a contiguous operand starts, for one tile of one channel.
  [[nodiscard]] uint64_t address(const hier::Operand& operand, hier::Span span,
                                 const hier::Tiling& tiling, uint64_t tile, bool for_kernel) const {
    const RankMemory& memory = ranks[operand.owner];
    const uint64_t offset = static_cast<uint64_t>(operand.origin) + span.start;
    if (in_message(operand.buffer)) {
      return start_of(operand) + tile * tiling.tile + offset;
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
