// Notice of a device allocation's end, from UCX's hooks into the CUDA driver.
#pragma once

#include <chrono>
#include <cstdint>
#include <future>

namespace collgpu::ucx {

/// Calls `on_free` on the freeing thread, before the memory goes. It runs under a lock of UCX's, so
/// it must not allocate. A UCX built without CUDA never calls it, and does not say so.
class FreeHook {
public:
  using Callback = void (*)(void* owner, uint64_t address);

  /// A recent UCX waits 50 ms on each driver function that it patches, 0.75 s in all, so this
  /// goes on in a thread. An older one is done when this returns: it patches without regard to
  /// other threads.
  FreeHook(Callback on_free, void* owner);
  ~FreeHook();
  FreeHook(const FreeHook&) = delete;
  FreeHook& operator=(const FreeHook&) = delete;

  [[nodiscard]] bool is_installed() const { return installs_within({}); }
  void fire(uint64_t address) const { on_free_(owner_, address); }

private:
  [[nodiscard]] bool installs_within(std::chrono::milliseconds time) const {
    return installation_.wait_for(time) == std::future_status::ready;
  }

  Callback on_free_;
  void* owner_;
  std::future<void> installation_;
};

} // namespace collgpu::ucx
