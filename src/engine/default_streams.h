// The work on the default streams that a call must see.
#pragma once

#include "device/mark.h"
#include "engine/call.h"
#include "engine/wait.h"

#include <thread>

namespace collgpu::engine {

/// Of a call's input and output. Null for host memory.
using CallGpus = std::array<std::shared_ptr<device::Gpu>, 2>;

CallGpus find_gpus(const Call& call, device::Gpus& gpus);

/// Asking the driver whether a default stream is idle takes microseconds, and queueing behind it
/// takes none. A call can do either as long as the application is inside it. So a request's
/// streams are marked only when the call that starts it returns, and only if it has done neither.
class DefaultStreams {
public:
  /// On the application's thread.
  DefaultStreams(CallGpus gpus, bool is_request);

  /// On the same thread, last thing before a request's start returns. Until then, no other thread
  /// finds the streams drained. A failure shows in `are_drained`.
  void mark() noexcept;
  [[nodiscard]] bool are_marked() const { return caller_ == std::thread::id{}; }

  /// Whether the call's next work may start. Throws if the application's has failed.
  bool are_drained() { return are_behind_us_ || look(); }
  /// The same without asking the driver.
  [[nodiscard]] bool are_known_drained() const { return are_behind_us_; }
  void drain(const Waiter& waiter);
  /// Puts the queue's next work behind its default stream, if that is needed and can still be done.
  /// The call must have no other GPU, and start nothing more until that work is done.
  void queue_behind(device::Queue& queue);

private:
  bool look();

  CallGpus gpus_; ///< Each only once.
  std::atomic<std::thread::id> caller_ = std::this_thread::get_id();
  bool is_request_;
  bool are_behind_us_;
  std::vector<device::Mark> marks_;
  std::exception_ptr failure_;
};

} // namespace collgpu::engine
