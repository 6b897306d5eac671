// A stream of ours: work is started on it, and polled until it is done.
#pragma once

#include "device/gpu.h"
#include "kernels/launch_writer.h"

namespace collgpu::device {

/// Throws if the stream's work has failed.
bool stream_idle(CUstream stream);

/// `height` runs of `width` bytes, `pitch` apart.
struct Rectangle {
  size_t width;
  size_t height = 1;
  size_t pitch = 0;
};

/// Serves one thread at a time.
class Queue {
public:
  explicit Queue(Gpu& gpu);

  void launch(kernels::LaunchWriter& writer);
  /// Either side may be in any kind of memory.
  void copy(uint64_t to, uint64_t from, Rectangle shape);
  void clear(uint64_t address, size_t bytes);

  /// Whether everything started so far is complete. Throws if it has failed.
  bool done();
  /// Tells the kernels to stop waiting for their peers. No launch may follow.
  void give_up();

  static constexpr size_t kBounceBytes = 4 << 20;
  /// Pinned memory for the queue's user.
  std::byte* bounce_buffer();

private:
  Gpu& gpu_;
  CUstream stream_;
  kernels::Doorbell* doorbell_;
  std::byte* bounce_ = nullptr;
  uint32_t ticket_ = 0;
  unsigned blocks_running_ = 0; ///< Of the last launch, as far as we have seen.
  unsigned polls_ = 0;
  bool copying_ = false;
};

} // namespace collgpu::device
