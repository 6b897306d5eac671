// What kind of memory an address is in.
#pragma once

#include "device/driver.h"

#include <cstdint>
#include <optional>

namespace collgpu::device {

inline uint64_t as_address(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }
template <class T = std::byte> T* as_pointer(uint64_t address) {
  return reinterpret_cast<T*>(address);
}

struct Pointer {
  uint64_t address = 0;
  bool on_device = false; ///< Managed memory counts; pinned host memory does not.
  bool managed = false;
  CUcontext context = nullptr; ///< Null for pool and VMM memory, which belong to a device.
  int ordinal = 0;
  uint64_t buffer_id = 0; ///< Never reused in a process. Zero for memory unknown to CUDA.
  /// If the driver fails to answer, all that the CPU cannot read counts as being on a device.
  CUresult error = CUDA_SUCCESS;

  /// Throws if the driver failed to answer.
  void require_answer() const { check(error, "cuPointerGetAttributes"); }
};

/// Everything is host memory until the application initialises CUDA. It does not throw, so calls on
/// host memory go on working when CUDA has failed.
Pointer inspect(const void* address);

/// The address by which kernels reach pinned host memory, or zero if it is not pinned.
uint64_t pinned_address(const void* host);

/// An allocation that other processes can map.
struct Shareable {
  uint64_t base;
  uint64_t size;
  CUipcMemHandle handle;
};

/// Nothing for pool, VMM and managed memory. The allocation's context must be current.
std::optional<Shareable> share(uint64_t address);

} // namespace collgpu::device
