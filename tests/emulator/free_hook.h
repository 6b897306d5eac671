// Stands in for the hooks that a UCX built with CUDA puts into the driver.
#pragma once

#include <cstdint>

namespace emulator {

void announce_free(uint64_t address);

} // namespace emulator
