// Turns steps of a plan into kernel launches.
#pragma once

#include "engine/bindings.h"

namespace collgpu::engine {

/// Whether a program is short enough to run as one launch.
bool fits_kernel(const hier::Program& program);

class Lowering {
public:
  /// One of a fused plan's programs, with a block for each channel that runs it.
  void launch_program(const hier::Plan& plan, unsigned index, const Bindings& bindings,
                      device::Queue& queue);
  /// Moves of one wave and one tile, spread over the GPU. Their sources must be ready.
  void launch_wave(const hier::Plan& plan, const hier::Program& program,
                   std::span<const hier::Step* const> moves, uint64_t tile,
                   const Bindings& bindings, device::Queue& queue);

private:
  std::vector<uint64_t> operands_;
};

} // namespace collgpu::engine
