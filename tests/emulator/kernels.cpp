#include "tests/emulator/kernels.h"

#include "kernels/interpreter.h"
#include "kernels/pack.h"
#include "tests/emulator/configuration.h"
#include "tests/emulator/memory.h"

#include <array>
#include <atomic>
#include <bit>
#include <thread>
#include <vector>

namespace emulator {
namespace {

using namespace collgpu::kernels;

/// Checks every access for alignment and bounds.
class Cpu {
public:
  static constexpr unsigned kPollsPerLookAtHost = 4;

  Cpu(unsigned block, unsigned blocks, unsigned threads, std::vector<Region>& seen)
      : block_(block), blocks_(blocks), threads_(threads), seen_(seen) {}

  [[nodiscard]] unsigned block() const { return block_; }
  [[nodiscard]] unsigned threads() const { return threads_; }
  static void pause() { std::this_thread::yield(); }

  template <class Work> bool all_threads(Work work) {
    bool all = true;
    for (unsigned thread = 0; thread < threads_; ++thread) {
      all = all && work(thread);
    }
    return all;
  }

  template <class T> T load(uint64_t address, bool /*scratch*/) { return *at<T>(address); }
  template <class T> void store(uint64_t address, T value, bool /*scratch*/) {
    *at<T>(address) = value;
  }

  // The halves of a packet arrive apart.
  Vector load_packet(uint64_t address) {
    return std::bit_cast<Vector>(
        std::array{atomic<uint64_t>(address).load(), atomic<uint64_t>(address + 8).load()});
  }
  void store_packet(uint64_t address, Vector packet) {
    const auto halves = std::bit_cast<std::array<uint64_t, 2>>(packet);
    atomic<uint64_t>(address + 8).store(halves[1], std::memory_order_release);
    atomic<uint64_t>(address).store(halves[0], std::memory_order_release);
  }

  uint32_t acquire(uint64_t address) { return atomic<uint32_t>(address).load(); }
  void release(uint64_t address, uint32_t value) { atomic<uint32_t>(address).store(value); }
  void finish(const Ending& ending) {
    if (blocks_ == 1) {
      release(ending.doorbell, ending.ticket);
    } else if (++*at<uint32_t>(ending.counter) == blocks_) {
      *at<uint32_t>(ending.counter) = 0;
      release(ending.doorbell, ending.ticket);
    }
  }

private:
  template <class T> std::atomic_ref<T> atomic(uint64_t address) {
    return std::atomic_ref(*at<T>(address));
  }

  template <class T> T* at(uint64_t address) {
    if (address % sizeof(T) != 0) {
      fault("a kernel made a misaligned access");
    }
    for (const Region& region : seen_) {
      if (region.holds(address, sizeof(T))) {
        return reinterpret_cast<T*>(region.bytes + (address - region.address));
      }
    }
    const std::optional<Region> region = find_region(address);
    if (!region || !region->holds(address, sizeof(T))) {
      fault("a kernel went outside device and pinned memory");
    }
    seen_.push_back(*region);
    return reinterpret_cast<T*>(region->bytes + (address - region->address));
  }

  unsigned block_;
  unsigned blocks_;
  unsigned threads_;
  std::vector<Region>& seen_;
};

template <class Access, bool Packets, bool Pairs>
void run(const Argument& argument, unsigned blocks, unsigned threads) {
  const Launch& launch = argument.launch;
  std::vector<Region> seen;
  for (unsigned block = 0; block < blocks; ++block) {
    Interpreter<Cpu, Access, Packets, Pairs>(launch.header, launch.program,
                                             {block, blocks, threads, seen})
        .run();
  }
}

void pack(const Argument& argument, unsigned blocks, unsigned threads) {
  std::vector<Region> seen;
  for (unsigned block = 0; block < blocks; ++block) {
    run_packs(argument.packs, Cpu(block, blocks, threads, seen), blocks);
  }
}

void copy(const Argument& argument, unsigned blocks, unsigned threads) {
  std::vector<Region> seen;
  for (unsigned block = 0; block < blocks; ++block) {
    for (unsigned thread = 0; thread < threads; ++thread) {
      run_copies(argument.copies, Cpu(block, blocks, threads, seen), thread);
    }
  }
}

} // namespace

Kernel find_kernel(std::string_view name) {
#define FIND(NAME, ACCESS, PACKETS, PAIRS)                                                         \
  if (name == #NAME) {                                                                             \
    return run<ACCESS, PACKETS, PAIRS>;                                                            \
  }
  COLLGPU_KERNELS(FIND)
  if (name == "collgpu_copy") {
    return copy;
  }
  return name == "collgpu_pack" ? pack : nullptr;
}

} // namespace emulator
