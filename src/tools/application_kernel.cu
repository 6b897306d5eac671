// Stands for an application's own work on the GPU.
#include <cstdint>

extern "C" __global__ void collgpu_fill(uint32_t* words, uint64_t count, uint32_t value,
                                        uint32_t delay_microseconds) {
  for (uint32_t waited = 0; waited < delay_microseconds; ++waited) {
    __nanosleep(1000);
  }
  for (uint64_t i = threadIdx.x; i < count; i += blockDim.x) {
    words[i] = value;
  }
}
