// The product's kernels, compiled for the CPU.
#pragma once

#include "kernels/launch.h"

#include <string_view>

namespace emulator {

/// Runs the blocks one after another, which a correct launch must allow.
using Kernel = void (*)(const collgpu::kernels::Launch& launch, unsigned blocks, unsigned threads);

/// Null if there is none of that name.
Kernel find_kernel(std::string_view name);

} // namespace emulator
