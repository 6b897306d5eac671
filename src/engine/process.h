// What a process's communicators share. Nothing is allocated until a call needs it.
#pragma once

#include "device/queue.h"
#include "engine/control_block.h"
#include "engine/device_scratch.h"
#include "engine/tags.h"
#include "ucx_glue/worker.h"

#include <list>

namespace collgpu::engine {

/// Held by one call at a time. Nobody ever waits for one.
struct Leasable {
  std::atomic<bool> taken = false;

  struct Return {
    void operator()(Leasable* leased) const {
      leased->taken.store(false, std::memory_order_release);
    }
  };
  bool try_take() { return !taken.exchange(true, std::memory_order_acquire); }
};

/// Releasing a lease, instead of resetting it, retires what it held: after a failure, late writes
/// may still land there.
template <class T> using Lease = std::unique_ptr<T, Leasable::Return>;

/// Host scratch and GPU queues. A process has one for each call that has run at the same time.
class Workspace : public Leasable {
public:
  static constexpr size_t kScratchBytes = hier::capacity(hier::Buffer::host_scratch);

  Workspace(Segments& segments, int number) : segments_(segments), number_(number) {}

  [[nodiscard]] device::Queue& queue(device::Gpu& gpu, int channel = 0) const {
    return gpu.queue(number_ * hier::kMaxHostChannels + channel);
  }

  const Segment& scratch();
  /// Peers read our scratch after our own part of a call is over. The same communicator's next
  /// check-in shows that they have finished; any other must wait here. If their call has failed,
  /// they discard what they read.
  void hand_to(const std::shared_ptr<ControlBlock>& control, const Waiter& waiter);
  void note_call(uint64_t call) { last_call_ = call; }

private:
  Segments& segments_;
  int number_;
  const Segment* scratch_ = nullptr;
  std::shared_ptr<ControlBlock> last_user_;
  uint64_t last_call_ = 0;
};

class Process {
public:
  struct Scratch : Leasable, DeviceScratch {
    using DeviceScratch::DeviceScratch;
  };

  explicit Process(const Environment& environment)
      : environment_(environment), background_([this] { progress(); }) {}

  [[nodiscard]] const Environment& environment() const { return environment_; }
  Segments& segments() { return segments_; }
  device::Gpus& gpus() { return gpus_; }
  Background& background() { return background_; }
  /// Discovered on first use.
  const hier::Topology& topology();
  /// Of a segment that only this process attaches, so that it ends with the process. Unlike a
  /// process id, that holds across containers and does not linger until the parent has looked.
  int presence_id();
  /// The first call ties the worker to the NICs of `gpu`, which may be null.
  ucx::Worker& worker(const device::Gpu* gpu);
  /// Registers the scratch for GPUDirect, or says why not.
  void register_with_network(DeviceScratch& scratch);

  Lease<Workspace> lease_workspace();
  /// Null if another call holds the scratch, or it cannot be had in this context.
  Lease<Scratch> lease_device_scratch(const std::shared_ptr<device::Gpu>& gpu, device::Queue& queue,
                                      const Waiter& waiter);
  /// The same wherever it is, for a rank that has no data in a call to show its GPU.
  Lease<Scratch> lease_existing_device_scratch();

  /// Passes on only the first notice of each topic.
  void notice(const char* topic, const std::string& cause);
  /// A peer's transfer may need our worker after our own call has returned.
  unsigned progress();
  /// Set while a call has messages in device memory. UCX may call CUDA for those from any thread
  /// that makes progress.
  std::atomic<CUcontext> context_of_messages = nullptr;
  TagSpaces& tag_spaces() { return tag_spaces_; }

private:
  Environment environment_;
  std::mutex mutex_;
  // In the order that they may be torn down from the bottom up.
  Segments segments_;
  device::Gpus gpus_;
  std::unique_ptr<ucx::Worker> worker_;
  std::unique_ptr<Scratch> scratch_;
  std::list<Workspace> workspaces_;
  std::once_flag discovered_;
  hier::Topology topology_;
  std::vector<std::string> noticed_;
  const Segment* presence_ = nullptr;
  TagSpaces tag_spaces_;
  std::atomic<bool> has_worker_ = false;
  Background background_;
};

} // namespace collgpu::engine
