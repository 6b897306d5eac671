// The product's kernels, compiled for the CPU.
#pragma once

#include "kernels/copy.h"
#include "kernels/pack.h"

#include <string_view>

namespace emulator {

union Argument {
  collgpu::kernels::Launch launch;
  collgpu::kernels::Packs packs;
  collgpu::kernels::Copies copies;
};

/// Runs the blocks one after another, which a correct launch must allow.
using Kernel = void (*)(const Argument& launch, unsigned blocks, unsigned threads);

/// Null if there is none of that name.
Kernel find_kernel(std::string_view name);

} // namespace emulator
