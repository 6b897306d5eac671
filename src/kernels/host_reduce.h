// Reductions on the CPU.
#pragma once

#include "kernels/reduction.h"

#include <cstddef>
#include <span>

namespace collgpu::kernels {

/// Reduces the sources from left to right into `destination`, which may be the first or the
/// second of them. A single source is copied. Any alignment will do.
void reduce_on_host(Reduction reduction, std::span<const std::byte* const> sources,
                    std::byte* destination, size_t bytes);

} // namespace collgpu::kernels
