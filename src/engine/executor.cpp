#include "engine/executor.h"

#include <algorithm>

namespace collgpu::engine {

using hier::Action;

Executor::Executor(ControlBlock& control, Network* network) : control_(control), network_(network) {
  for (int number = 0; Channel & channel : channels_) {
    channel.number = number++;
  }
}

void Executor::start(const hier::Plan& plan, const Bindings& bindings, RaggedCall* ragged) {
  ragged_ = ragged;
  plan_ = &plan;
  bindings_ = &bindings;
  if (plan.fused) {
    for (unsigned i = 0; i < plan.programs.size() && !plan.programs[i].steps.empty(); ++i) {
      device::Queue& queue = bindings.workspace->queue(*bindings.kernel_gpu, channels_[i].number);
      channels_[i].busy_queues.push_back(&queue);
      bindings.default_streams->queue_behind(queue);
      lowering_.launch_program(plan, i, bindings, queue);
    }
    return;
  }
  early_.begin_plan();
  const uint64_t signals = control_.reserve_signals(plan.tiling.rounds());
  for (int number = 0; number < plan.tiling.channels; ++number) {
    Channel& channel = channels_[number];
    channel.tile = number;
    channel.signals = signals;
    channel.next_step = 0;
  }
}

bool Executor::progress(bool is_awaited) {
  if (plan_->fused) {
    return std::all_of(channels_.begin(), channels_.begin() + std::ssize(plan_->programs),
                       [&](Channel& channel) { return wave_done(channel); });
  }
  // UCX may call CUDA for messages in device memory.
  std::optional<device::ContextScope> scope;
  if (bindings_->device_memory != nullptr) {
    scope.emplace(bindings_->kernel_gpu->context());
  }
  bool done = true;
  bool on_network = false;
  for (int number = 0; number < plan_->tiling.channels; ++number) {
    done &= advance(channels_[number]);
    on_network |= !channels_[number].transits.empty();
  }
  if (!done && is_awaited && bindings_->launches_early) {
    early_.look_ahead(*plan_, channels_[0].next_step, *bindings_);
  }
  if (early_.is_under_way()) {
    bindings_->default_streams->are_drained(); // Asking now costs nothing.
  }
  if (on_network) {
    network_->progress();
  }
  return done;
}

bool Executor::has_later_waves() const {
  const auto rest = std::span(plan_->program(0).steps).subspan(channels_[0].next_step);
  return plan_->tiling.tiles() > 1 ||
         std::any_of(rest.begin(), rest.end(), [](auto& step) { return in_wave(step.action); });
}

bool Executor::advance(Channel& channel) {
  const hier::Program& program = plan_->program(channel.number);
  while (channel.tile * plan_->tiling.tile < plan_->tiling.bytes && wave_done(channel)) {
    if (ragged_ != nullptr && channel.tile != 0 && !ragged_->knows_later_tiles()) {
      return false;
    }
    if (channel.next_step == program.steps.size()) {
      channel.tile += plan_->tiling.channels;
      channel.signals += hier::kPhases;
      channel.next_step = 0;
    } else if (const hier::Step& step = program.steps[channel.next_step]; in_wave(step.action)) {
      if (!try_wave(channel, program)) {
        return false;
      }
    } else if (synchronise(channel, program, step)) {
      ++channel.next_step;
    } else {
      return false;
    }
  }
  return channel.tile * plan_->tiling.tile >= plan_->tiling.bytes;
}

bool Executor::try_wave(Channel& channel, const hier::Program& program) {
  using enum EarlyLaunch::Outcome;
  const Wave wave = Wave::at(plan_->tiling, program, channel.next_step, channel.tile);
  const EarlyLaunch::Outcome outcome = !early_.stands_for(wave) ? has_not_run
                                       : bindings_->default_streams->are_drained()
                                           ? early_.let_run(wave, *bindings_)
                                           : pending;
  if (outcome == pending || !is_behind_default_streams(wave)) {
    return false;
  }
  if (outcome == has_not_run) {
    start_wave(channel, wave);
  }
  channel.next_step += wave.steps.size();
  return true;
}

bool Executor::is_behind_default_streams(const Wave& wave) {
  DefaultStreams& streams = *bindings_->default_streams;
  device::Gpu* gpu = streams.are_known_drained() ? nullptr : GpuWork(wave, *bindings_).gpu;
  if (gpu == nullptr) {
    return true;
  }
  streams.queue_behind(bindings_->workspace->queue(*gpu));
  return streams.are_drained();
}

void Executor::start_wave(Channel& channel, const Wave& wave) {
  mover_.start(wave, *bindings_, channel.busy_queues);
  // A kernel sees what the NIC wrote only if it starts after we have seen the receive complete.
  // That holds here, because the next wave waits for this one.
  for (const hier::Step& step : wave.steps) {
    const uint64_t bytes =
        step.action == Action::move ? 0 : bindings_->length_of(step, wave.tiling, wave.tile);
    if (bytes != 0) {
      const uint64_t address = bindings_->address(wave.program.operands_of(step).front(), step.span,
                                                  wave.tiling, wave.tile, false);
      start_message(channel, step, {device::as_pointer(address), bytes, bindings_->device_memory});
    }
  }
}

void Executor::start_message(Channel& channel, const hier::Step& step, ucx::Message message) {
  const bool sends = step.action == Action::send;
  if (ragged_ == nullptr || channel.tile != 0) {
    channel.transits.push_back(sends ? network_->send(step.peer, channel.number, message)
                                     : network_->receive(step.peer, channel.number, message));
  } else if (sends) {
    ragged_->send(step.peer, message, channel.transits);
  } else {
    channel.transits.push_back(ragged_->receive(step.peer, message));
  }
}

bool Executor::wave_done(Channel& channel) {
  while (!channel.busy_queues.empty() && channel.busy_queues.back()->done()) {
    channel.busy_queues.pop_back();
  }
  std::vector<Network::Transit>& transits = channel.transits;
  if (ragged_ != nullptr && channel.tile == 0) {
    ragged_->progress(transits);
  } else {
    while (!transits.empty() && transits.back().transfer.done()) {
      transits.pop_back();
    }
  }
  return channel.busy_queues.empty() && transits.empty();
}

bool Executor::synchronise(const Channel& channel, const hier::Program& program,
                           const hier::Step& step) {
  const uint64_t value = channel.signals + step.phase;
  if (step.action == Action::signal) {
    control_.signal(channel.number, value);
  }
  bool reached = true;
  for (const hier::Operand& peer : program.sources(step)) {
    reached &= control_.has_signalled(peer.owner, channel.number, value);
  }
  return reached;
}

void Executor::check_peers() {
  if (!peer_checks_.is_due()) {
    return;
  }
  for (Channel& channel : channels_) {
    for (Network::Transit& transit : channel.transits) {
      network_->check(transit);
    }
  }
}

void Executor::abandon() {
  const Deadline deadline(std::chrono::seconds(5));
  if (device::Queue* queue = early_.abandon()) {
    channels_[0].busy_queues.push_back(queue);
  }
  for (Channel& channel : channels_) {
    channel.transits.clear();
    for (device::Queue* queue : channel.busy_queues) {
      queue->give_up();
      failure_of([&] {
        while (!queue->done() && !deadline.passed()) {
        }
      });
    }
    channel.busy_queues.clear();
  }
}

} // namespace collgpu::engine
