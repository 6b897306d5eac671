// Turns steps of a plan into kernel launches.
#pragma once

#include "engine/bindings.h"

namespace collgpu::engine {

/// Whether a program is short enough to run as one launch.
bool fits_kernel(const hier::Program& program);

/// Steps that start together, for one tile.
struct Wave {
  const hier::Tiling& tiling;
  const hier::Program& program;
  std::span<const hier::Step> steps;
  uint64_t tile;

  /// The one that starts at step `first`.
  static Wave at(const hier::Tiling& tiling, const hier::Program& program, size_t first,
                 uint64_t tile);

  [[nodiscard]] int channel() const { return static_cast<int>(tile % tiling.channels); }
  /// Where a step starts in its blocks.
  [[nodiscard]] uint64_t position_of(const hier::Step& step) const {
    return tile * tiling.tile + step.span.start;
  }
};

class Lowering {
public:
  /// One of a fused plan's programs, with a block for each channel that runs it.
  void launch_program(const hier::Plan& plan, unsigned index, const Bindings& bindings,
                      device::Queue& queue);
  /// All of a wave's moves, for one block that waits at its gate. False if they do not fit a
  /// launch.
  bool launch_gated(const Wave& wave, const Bindings& bindings, device::Queue& queue);
  /// Some of a wave's moves, spread over the GPU. Their sources must be ready.
  void launch_wave(const Wave& wave, std::span<const hier::Step* const> moves,
                   const Bindings& bindings, device::Queue& queue);

private:
  void launch_copies(const Wave& wave, std::span<const hier::Step* const> moves,
                     const Bindings& bindings, device::Queue& queue);
  void launch_moves(const Wave& wave, std::span<const hier::Step* const> moves,
                    const Bindings& bindings, device::Queue& queue);
  void locate_operands(const Wave& wave, const hier::Step& move, const Bindings& bindings);
  std::vector<uint64_t> operands_;
};

} // namespace collgpu::engine
