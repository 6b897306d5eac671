// One of the application's CUDA contexts, and everything that we keep in it.
#pragma once

#include "device/pointer.h"

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

namespace collgpu::device {

class Queue;

/// Makes a context current, and leaves the thread as it was found.
class ContextScope {
public:
  explicit ContextScope(CUcontext context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

private:
  bool pushed_ = false;
};

using BusId = std::array<char, 20>;
using Uuid = std::array<char, sizeof(CUuuid)>;

/// Resources are released with the Gpu, unless the application has destroyed the context first.
class Gpu {
public:
  explicit Gpu(CUcontext context);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  /// False after a device reset, which keeps the context's handle but frees all that was in it.
  [[nodiscard]] bool alive() const;
  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] const Uuid& uuid() const { return uuid_; }
  /// A hash of that. Never zero.
  [[nodiscard]] uint32_t key() const { return key_; }
  [[nodiscard]] const BusId& bus_id() const { return bus_id_; }
  [[nodiscard]] bool under_mps() const { return under_mps_; }
  /// Blocks of our kernels that fit on the GPU at once.
  [[nodiscard]] int block_capacity() const { return block_capacity_; }
  [[nodiscard]] int cache_bytes() const { return cache_bytes_; }

  [[nodiscard]] bool default_stream_idle() const;

  /// Loads all the kernels, unless they are: lazy loading could wait for a spinning peer.
  void load_kernels();
  /// The same for a caller that can do without. After a failure it does not try again.
  bool try_to_load_kernels();
  [[nodiscard]] CUfunction kernel(size_t index) const { return kernels_[index]; }

  uint64_t allocate(size_t bytes);
  std::byte* allocate_pinned(size_t bytes);
  /// Pins `host` unless it is, and gives its address for kernels. It must outlive the Gpu.
  uint64_t pin(void* host, size_t bytes);
  /// On a GPU too full for another stream, gives the default one.
  CUstream create_stream();
  CUevent create_event();
  /// The same number gives the same queue.
  Queue& queue(int number);

  /// `release` runs with the context current, last in first out.
  void on_release(std::function<void()> release);

private:
  CUcontext context_;
  Uuid uuid_{};
  uint32_t key_ = 0;
  BusId bus_id_{};
  bool under_mps_ = false;
  int block_capacity_ = 0;
  int cache_bytes_ = 0;
  Pointer sentinel_; ///< An allocation of ours that only the context's end can free.
  std::vector<CUfunction> kernels_;
  bool lacks_kernels_ = false;
  std::recursive_mutex mutex_;
  std::map<int, std::unique_ptr<Queue>> queues_;
  std::vector<std::function<void()>> releases_;
};

/// The contexts that the application has passed buffers from.
class Gpus {
public:
  /// Null for host memory.
  std::shared_ptr<Gpu> find(const Pointer& pointer);

private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<Gpu>> known_;
  uint64_t witness_ = 0; ///< The last buffer seen. While it exists, its context has not been reset.
};

} // namespace collgpu::device
