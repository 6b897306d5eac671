// The emulated machine, which a test sets through the environment:
//
//   EMULATED_GPUS=4            GPUs on every node (1)
//   EMULATED_P2P=11x,110,x01   a row per GPU: 1 works, 0 is refused, x loses writes (all 1)
//   EMULATED_BUS_IDS=A,B       where they are in a topology file (nowhere)
//   EMULATED_MPS=1             ranks on one GPU run side by side
//   EMULATED_MOST_BLOCKS=2     a larger grid is a fault (as many as are resident at once)
//   EMULATED_FAIL=F:R:N        call N and all later calls of function F fail on rank R
//
// Preloading the library also makes UCX act as if built with CUDA.
#pragma once

#include <string>

namespace emulator {

int gpu_count();
bool under_mps();
unsigned most_blocks(unsigned resident);
std::string bus_id_of(int device);
char link_between(int from, int to);
bool should_fail(const std::string& function);

/// The program has done what CUDA leaves undefined.
[[noreturn]] void fault(const std::string& what);

} // namespace emulator
