// Starts the moves of a wave: as kernels, as plain copies, or on the CPU.
#pragma once

#include "device/packer.h"
#include "engine/lowering.h"

namespace collgpu::engine {

/// What a wave asks of a GPU.
struct GpuWork {
  GpuWork(const Wave& wave, const Bindings& bindings);

  device::Gpu* gpu = nullptr; ///< Null if it asks nothing.
  int moves = 0;
  uint64_t longest = 0;
  uint64_t accessed = 0;     ///< Bytes read and written.
  bool is_whole_wave = true; ///< There are no other steps, and no gaps to pack.
};

/// Keeps its buffers from one wave to the next.
class Mover {
public:
  /// Passes over the wave's messages. Adds the queues that it gives work to `busy_queues`.
  void start(const Wave& wave, const Bindings& bindings, std::vector<device::Queue*>& busy_queues);

private:
  /// Null if the wave takes plain copies.
  [[nodiscard]] device::Gpu* gpu_for_kernels() const;
  void start_plain(const hier::Step& step, uint64_t bytes, device::Queue* queue);
  void start_between_nests(const hier::Step& step, uint64_t bytes, device::Packer& packer);
  void start_packing(const hier::Step& step, uint64_t bytes, device::Queue* queue,
                     device::Packer& packer) const;
  [[nodiscard]] uint64_t locate(const hier::Operand& operand, const hier::Step& step) const {
    return bindings_->address(operand, step.span, wave_->tiling, wave_->tile, false);
  }
  device::Queue& busy_queue(device::Gpu& gpu);

  const Wave* wave_ = nullptr;
  const Bindings* bindings_ = nullptr;
  std::vector<device::Queue*>* busy_queues_ = nullptr;
  Lowering lowering_;
  std::vector<const hier::Step*> kernel_moves_;
  std::vector<const std::byte*> sources_;
};

} // namespace collgpu::engine
