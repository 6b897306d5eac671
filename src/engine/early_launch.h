// Launches a short wave while the call still waits for the wave's sources.
#pragma once

#include "engine/mover.h"

namespace collgpu::engine {

/// The kernel waits at a *gate* in host memory, and opening that takes half as long as a launch. It
/// waits only some tens of microseconds, so nothing can deadlock on it. If it has turned back by
/// then, the wave is started as any other. For plans of one tile.
class EarlyLaunch {
public:
  enum class Outcome { pending, has_run, has_not_run };

  void begin_plan() { looked_until_ = 0; }
  /// For a plan that is held up before `next_step`. Launches its next wave on the GPU, if that
  /// suits.
  void look_ahead(const hier::Plan& plan, size_t next_step, const Bindings& bindings);
  [[nodiscard]] bool is_under_way() const { return queue_ != nullptr; }
  [[nodiscard]] bool stands_for(const Wave& wave) const {
    return is_under_way() && wave.steps.data() == first_step_;
  }
  /// In place of starting that wave, and again while it is pending.
  Outcome let_run(const Wave& wave, const Bindings& bindings);
  /// After a failure. Gives the queue to wait for, or null.
  device::Queue* abandon();

private:
  Lowering lowering_;
  size_t looked_until_ = 0;
  device::Queue* queue_ = nullptr;
  const hier::Step* first_step_ = nullptr;
  uint64_t accessed_ = 0; ///< See GpuWork.
  bool is_decided_ = false;
};

} // namespace collgpu::engine
