// The emulated machine, which a test sets through the environment:
//
//   EMULATED_GPUS=4            GPUs on every node (1)
//   EMULATED_P2P=11x,110,x01   a row per GPU: 1 works, 0 is refused, x loses writes (all 1)
//   EMULATED_BUS_IDS=A,B       where they are in a topology file (nowhere)
//   EMULATED_MPS=1             ranks on one GPU run side by side
//   EMULATED_MOST_BLOCKS=2     a larger grid is a fault (the resident ones, except in long copies)
//   EMULATED_MEMORY=1000000    bytes that a process may allocate on its GPUs (8 GiB)
//   EMULATED_HOOK_MS=750       that UCX takes to hook cudaFree (0)
//   EMULATED_CROWDED_US=500    that each of our kernels waits for room on the GPU (0)
//   CUDA_VISIBLE_DEVICES=2,0   the GPUs that the process sees, and can map memory from
//   CUDA_LAUNCH_BLOCKING=1     a launch returns when its kernel has ended
//
// failures.h has more. Preloading the library also makes UCX act as if built with CUDA, and lets
// UCX and shared memory fail.
#pragma once

#include <string>

namespace emulator {

std::string setting(const char* name, const char* otherwise);

/// Of those that the process sees.
int gpu_count();
/// From the process's number for a GPU to the node's.
int node_gpu(int ordinal);
size_t memory_bytes();
bool launches_block();
bool under_mps();
unsigned most_blocks(unsigned resident);
/// By the node's number.
std::string bus_id_of(int device);
/// By the node's numbers.
char link_between(int from, int to);

/// The program has done what CUDA leaves undefined.
[[noreturn]] void fault(const std::string& what);

} // namespace emulator
