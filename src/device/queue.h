// A stream of ours: work is started on it, and polled until it is done.
#pragma once

#include "device/gpu.h"
#include "kernels/copy.h"
#include "kernels/launch_writer.h"
#include "kernels/layout.h"

#include <atomic>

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
  /// After a slow launch on the default stream, so many follow it by an event instead.
  static constexpr unsigned kWaryLaunches = 4096;

  explicit Queue(Gpu& gpu);

  [[nodiscard]] Gpu& gpu() const { return gpu_; }

  /// What is started from now until the queue is seen to be done comes after the default stream's
  /// work so far. `may_join` it only if the application will add none meanwhile: a copy is seen to
  /// be done when its whole stream is.
  void follow_default_stream(bool may_join);
  void launch(kernels::LaunchWriter& writer);
  /// It rings no doorbell, which would slow its short blocks. So it counts as a copy.
  void launch(kernels::Copies& copies);
  /// For a kernel that has a gate. It must be the queue's only work, and find the gate closed.
  void set_gate(kernels::Gate gate);
  /// Once that kernel is done.
  [[nodiscard]] bool has_passed_gate() const { return doorbell_->turned_back == 0; }
  /// Takes all the device memory that `pack` needs.
  void prepare_to_pack(bool lists_runs);
  /// Gives their address on the GPU, which holds until the next upload.
  uint64_t upload(std::span<const kernels::Run> runs);
  void pack(kernels::Packs& packs, unsigned blocks);
  /// Either side may be in any kind of memory.
  void copy(uint64_t to, uint64_t from, Rectangle shape);
  /// The driver has the GPU's processors do a small copy to the device, which on a time-sliced GPU
  /// costs a context switch. This one goes to a copy engine, at some microseconds' cost.
  void copy_without_switch(uint64_t to, uint64_t from, size_t bytes);
  void clear(uint64_t address, size_t bytes);

  /// Whether everything started so far is complete. Throws if it has failed.
  bool done();
  /// Tells the kernels to stop waiting for their peers. No launch may follow.
  void give_up();

  static constexpr size_t kBounceBytes = 4 << 20;
  /// Host memory for the queue's user, pinned if that can be had.
  std::byte* bounce_buffer();

private:
  /// Close to the end, so that every job of some length tests the wrap.
  static constexpr uint32_t kFirstTicket = ~uint32_t{0} - 100;

  [[nodiscard]] bool is_running() const {
    return std::atomic_ref(doorbell_->done).load(std::memory_order_acquire) != ticket_;
  }

  void start(size_t kernel, unsigned blocks, unsigned threads, void* argument, size_t bytes);
  void start_with_doorbell(size_t kernel, unsigned blocks, unsigned threads, void* argument,
                           size_t bytes, kernels::Ending& ending);

  Gpu& gpu_;
  CUstream own_stream_;
  CUstream stream_; ///< That, or the default stream.
  kernels::Doorbell* doorbell_;
  CUevent event_ = nullptr;
  std::byte* bounce_ = nullptr;
  std::vector<std::byte> unpinned_bounce_;
  uint64_t runs_ = 0; ///< Device memory for the pack kernel's list.
  uint64_t pack_counter_ = 0;
  uint32_t ticket_ = kFirstTicket;
  unsigned polls_ = 0;
  unsigned wary_launches_ = 0;
  bool copying_ = false;
};

} // namespace collgpu::device
