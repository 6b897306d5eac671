#include "engine/early_launch.h"

namespace collgpu::engine {

using kernels::Gate;

void EarlyLaunch::look_ahead(const hier::Plan& plan, size_t next_step, const Bindings& bindings) {
  const hier::Program& program = plan.program(0);
  if (is_under_way() || next_step < looked_until_) {
    return;
  }
  for (looked_until_ = next_step; looked_until_ < program.steps.size();) {
    const Wave wave = Wave::at(plan.tiling, program, looked_until_, 0);
    looked_until_ += std::max<size_t>(1, wave.steps.size());
    const GpuWork work(wave, bindings);
    if (work.gpu == nullptr) {
      continue;
    }
    if (work.is_whole_wave && work.accessed <= hier::kEarlyLaunchBytes) {
      // The plan's own queue may be busy, and would then not be seen to be done.
      device::Queue& queue = bindings.workspace->queue(*work.gpu, 1);
      queue_ = lowering_.launch_gated(wave, bindings, queue) ? &queue : nullptr;
      first_step_ = wave.steps.data();
      accessed_ = work.accessed;
      is_decided_ = false;
    }
    return;
  }
}

EarlyLaunch::Outcome EarlyLaunch::let_run(const Wave& wave, const Bindings& bindings) {
  if (!std::exchange(is_decided_, true)) {
    // In a ragged call, a block may have turned out shorter than its place.
    queue_->set_gate(GpuWork(wave, bindings).accessed == accessed_ ? Gate::open : Gate::barred);
  }
  if (!queue_->done()) {
    return Outcome::pending;
  }
  return std::exchange(queue_, nullptr)->has_passed_gate() ? Outcome::has_run
                                                           : Outcome::has_not_run;
}

device::Queue* EarlyLaunch::abandon() {
  if (is_under_way()) {
    queue_->set_gate(Gate::barred);
  }
  return std::exchange(queue_, nullptr);
}

} // namespace collgpu::engine
