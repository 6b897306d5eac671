// Notice of a device allocation's end, from UCX's hooks into the CUDA driver.
#pragma once

#include <cstdint>

namespace collgpu::ucx {

/// Calls `on_free` on the freeing thread, before the memory goes. It runs under a lock of UCX's, so
/// it must not allocate. A UCX built without CUDA never calls it, and does not say so.
class FreeHook {
public:
  using Callback = void (*)(void* owner, uint64_t address);

  FreeHook(Callback on_free, void* owner);
  ~FreeHook();
  FreeHook(const FreeHook&) = delete;
  FreeHook& operator=(const FreeHook&) = delete;

  void fire(uint64_t address) const { on_free_(owner_, address); }

private:
  Callback on_free_;
  void* owner_;
};

} // namespace collgpu::ucx
