// The CUDA side of an ordinary application, for the benchmark and the tests. It knows nothing of
// the component, and goes through the driver so that one binary also runs where there is no GPU.
#pragma once

#include "device/driver.h"

#include <array>
#include <cstdint>
#include <memory>

/// Calls any driver function, which must succeed.
#define COLLGPU_APP_CUDA(FUNCTION, ...)                                                            \
  [&] {                                                                                            \
    static const auto function = reinterpret_cast<decltype(&::FUNCTION)>(                          \
        ::collgpu::device::find_symbol(COLLGPU_SYMBOL(FUNCTION)));                                 \
    ::collgpu::device::check(function(__VA_ARGS__), #FUNCTION);                                    \
  }()

namespace collgpu::tools {

/// Makes the primary context of a GPU current. Local ranks take the visible GPUs in turn.
class ApplicationGpu {
public:
  explicit ApplicationGpu(int local_rank);

  [[nodiscard]] CUdevice device() const { return device_; }
  [[nodiscard]] std::string name() const;
  /// Starts a kernel on the default stream that idles, then sets `count` 32-bit words.
  void fill(void* words, uint64_t count, uint32_t value, uint32_t delay_microseconds = 0);
  /// Starts a kernel of 2 ms or more on another stream, whose blocks take every thread of the GPU.
  /// Collective.
  void occupy(uint32_t block_microseconds);
  /// With the default stream.
  static void synchronise();

private:
  void launch(unsigned blocks, unsigned threads, CUstream stream, std::array<void*, 4> arguments);

  CUstream other_stream_ = nullptr;
  CUdevice device_ = 0;
  CUfunction fill_ = nullptr;
};

enum class Memory { host, pinned, device, managed, pool, vmm };

/// Needs a current context unless it is on the host.
class Allocation {
public:
  Allocation(Memory memory, size_t bytes);

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  void write(size_t offset, const void* from, size_t bytes) const;
  void read(size_t offset, void* to, size_t bytes) const;

private:
  void copy(void* to, const void* from, size_t bytes) const;

  Memory memory_;
  std::shared_ptr<std::byte> data_;
};

/// This process's position among the ranks of MPI_COMM_WORLD on its node. Collective.
int find_local_rank();

} // namespace collgpu::tools
