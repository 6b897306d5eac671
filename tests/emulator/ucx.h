// Stands in for what a UCX built with CUDA has: hooks in the driver, and messages in device memory.
#pragma once

#include <cstdint>

namespace emulator {

void announce_free(uint64_t address);

} // namespace emulator
