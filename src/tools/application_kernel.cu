// Stands for an application's own work on the GPU.
#include <cstdint>

static __device__ uint64_t nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

extern "C" __global__ void collgpu_fill(uint32_t* words, uint64_t count, uint32_t value,
                                        uint32_t delay_microseconds) {
  for (const uint64_t end = nanoseconds() + uint64_t{1000} * delay_microseconds;
       delay_microseconds != 0 && nanoseconds() < end;) {
    __nanosleep(200);
  }
  for (uint64_t i = threadIdx.x; i < count; i += blockDim.x) {
    words[i] = value;
  }
}
