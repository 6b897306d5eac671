// The kernels on a real GPU. Flags and packets are accessed at system scope, as peers behind
// NVLink or PCIe need.
#include "kernels/copy.h"
#include "kernels/interpreter.h"
#include "kernels/pack.h"

namespace collgpu::kernels {
namespace {

struct Gpu {
  static constexpr unsigned kPollsPerLookAtHost = 4096;

  static COLLGPU_DEVICE unsigned block() { return blockIdx.x; }
  static COLLGPU_DEVICE unsigned threads() { return blockDim.x; }
  static COLLGPU_DEVICE void pause() {}

  template <class Work> static COLLGPU_DEVICE bool all_threads(Work work) {
    return __syncthreads_and(work(threadIdx.x)) != 0;
  }

  // A message streams through once, so it is marked to leave the L2 cache before the scratch does.
  template <class T> static COLLGPU_DEVICE T load(uint64_t address, bool scratch) {
    if constexpr (std::is_same_v<T, Vector>) {
      const auto loaded = load<uint4>(address, scratch);
      return {loaded.x, loaded.y, loaded.z, loaded.w};
    } else {
      const auto* from = reinterpret_cast<const T*>(address);
      return scratch ? __ldcg(from) : __ldcs(from);
    }
  }

  template <class T> static COLLGPU_DEVICE void store(uint64_t address, T value, bool scratch) {
    if constexpr (std::is_same_v<T, Vector>) {
      store(address, uint4{value.word[0], value.word[1], value.word[2], value.word[3]}, scratch);
    } else if (scratch) {
      __stcg(reinterpret_cast<T*>(address), value);
    } else {
      __stcs(reinterpret_cast<T*>(address), value);
    }
  }

  // An aligned vector access never splits a packet's 8-byte halves.
  static COLLGPU_DEVICE Vector load_packet(uint64_t address) {
    Vector v;
    asm volatile("ld.relaxed.sys.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
                 : "l"(address)
                 : "memory");
    return v;
  }

  static COLLGPU_DEVICE void store_packet(uint64_t address, Vector v) {
    asm volatile("st.relaxed.sys.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address),
                 "r"(v.word[0]), "r"(v.word[1]), "r"(v.word[2]), "r"(v.word[3])
                 : "memory");
  }

  static COLLGPU_DEVICE uint32_t acquire(uint64_t address) {
    uint32_t value;
    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
  }

  // After the block's barrier, this publishes the stores of all its threads.
  static COLLGPU_DEVICE void release(uint64_t address, uint32_t value) {
    asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
  }

  // Blocks count themselves on the GPU, because writes to a line that the host polls are slow.
  static COLLGPU_DEVICE void finish(const Ending& ending) {
    if (threadIdx.x != 0) {
      return;
    }
    if (ending.results_are_local) {
      asm volatile("fence.acq_rel.gpu;" ::: "memory");
    } else {
      asm volatile("fence.acq_rel.sys;" ::: "memory");
    }
    const unsigned last = gridDim.x - 1;
    if (last == 0 || atomicInc(reinterpret_cast<unsigned*>(ending.counter), last) == last) {
      *reinterpret_cast<volatile uint32_t*>(ending.doorbell) = ending.ticket;
    }
  }
};

} // namespace

#define COLLGPU_DEFINE(NAME, ACCESS, PACKETS, PAIRS)                                               \
  extern "C" __global__ void __launch_bounds__(kMaxThreads, kBlocksPerMultiprocessor)              \
      NAME(const __grid_constant__ Launch launch) {                                                \
    Interpreter<Gpu, ACCESS, PACKETS, PAIRS>(launch.header, launch.program, {}).run();             \
  }
COLLGPU_KERNELS(COLLGPU_DEFINE)

extern "C" __global__ void __launch_bounds__(kPackThreads)
    collgpu_pack(const __grid_constant__ Packs packs) {
  run_packs(packs, Gpu{}, gridDim.x);
}

extern "C" __global__ void __launch_bounds__(kCopyThreads)
    collgpu_copy(const __grid_constant__ Copies copies) {
  run_copies(copies, Gpu{}, threadIdx.x);
}

} // namespace collgpu::kernels
