#include "engine/executor.h"

#include "engine/block_copy.h"
#include "kernels/host_reduce.h"

#include <algorithm>

namespace collgpu::engine {

using hier::Action;

Executor::Executor(ControlBlock& control, Network* network) : control_(control), network_(network) {
  for (int number = 0; Channel & channel : channels_) {
    channel.number = number++;
  }
}

void Executor::start(const hier::Plan& plan, const Bindings& bindings) {
  plan_ = &plan;
  bindings_ = &bindings;
  if (plan.fused) {
    for (unsigned i = 0; i < plan.programs.size() && !plan.programs[i].steps.empty(); ++i) {
      lowering_.launch_program(plan, i, bindings, busy_queue(channels_[i], *bindings.kernel_gpu));
    }
    return;
  }
  const uint64_t signals = control_.reserve_signals(plan.tiling.rounds());
  for (int number = 0; number < plan.tiling.channels; ++number) {
    Channel& channel = channels_[number];
    channel.tile = number;
    channel.signals = signals;
    channel.next_step = 0;
  }
}

bool Executor::progress() {
  if (plan_->fused) {
    return std::all_of(channels_.begin(), channels_.begin() + std::ssize(plan_->programs),
                       wave_done);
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
    if (channel.next_step == program.steps.size()) {
      channel.tile += plan_->tiling.channels;
      channel.signals += hier::kPhases;
      channel.next_step = 0;
    } else if (const hier::Step& step = program.steps[channel.next_step]; in_wave(step.action)) {
      start_wave(channel, program);
    } else if (synchronise(channel, program, step)) {
      ++channel.next_step;
    } else {
      return false;
    }
  }
  return channel.tile * plan_->tiling.tile >= plan_->tiling.bytes;
}

void Executor::start_wave(Channel& channel, const hier::Program& program) {
  kernel_moves_.clear();
  device::Packer packer(bindings_->most_blocks);
  for (; channel.next_step < program.steps.size(); ++channel.next_step) {
    const hier::Step& step = program.steps[channel.next_step];
    if (!in_wave(step.action)) {
      break;
    }
    const uint64_t bytes = bindings_->length_of(step, plan_->tiling, channel.tile);
    if (bytes == 0) {
      continue;
    }
    if (step.action == Action::move) {
      start_move(channel, program, step, bytes, packer);
      continue;
    }
    // A kernel sees what the NIC wrote only if it starts after we have seen the receive complete.
    // That holds here, because the next wave waits for this one.
    const ucx::Message message{locate(channel, program.operands_of(step).front(), step), bytes,
                               bindings_->device_memory};
    channel.transits.push_back(step.action == Action::send
                                   ? network_->send(step.peer, channel.number, message)
                                   : network_->receive(step.peer, channel.number, message));
  }
  packer.launch();
  if (!kernel_moves_.empty()) {
    lowering_.launch_wave(*plan_, program, kernel_moves_, channel.tile, *bindings_,
                          busy_queue(channel, *bindings_->kernel_gpu));
  }
}

void Executor::start_move(Channel& channel, const hier::Program& program, const hier::Step& step,
                          uint64_t bytes, device::Packer& packer) {
  const auto operands = program.operands_of(step);
  if (bindings_->directory.has_nests()) {
    start_between_nests(channel, operands, step, bytes, packer);
    return;
  }
  device::Gpu* gpu = nullptr;
  for (const hier::Operand& operand : operands) {
    gpu = gpu != nullptr ? gpu : bindings_->gpu_of(operand);
  }
  const bool packs =
      bindings_->has_layout(operands.front()) || bindings_->has_layout(operands.back());
  if (gpu != nullptr && bindings_->kernel_gpu != nullptr && !packs) {
    kernel_moves_.push_back(&step);
    return;
  }
  device::Queue* queue = gpu != nullptr ? &busy_queue(channel, *gpu) : nullptr;
  if (packs) {
    start_packing(channel, operands, step, bytes, queue, packer);
    return;
  }
  // The checker holds plans to one destination here, and to one source if a block is involved.
  std::byte* destination = locate(channel, operands.back(), step);
  sources_.clear();
  for (const hier::Operand& source : program.sources(step)) {
    sources_.push_back(locate(channel, source, step));
  }
  const kernels::Reduction reduction = bindings_->call->reduction;
  const uint64_t to = device::as_address(destination);
  const uint64_t from = device::as_address(sources_[0]);
  if (gap_in(reduction.type).bytes != 0 && step.sources == 1) {
    copy_around_gaps(reduction.type, to, from, bytes, queue);
  } else if (queue == nullptr) {
    kernels::reduce_on_host(reduction, sources_, destination, bytes);
  } else if (bindings_->time_sliced && operands.back().buffer == hier::Buffer::output) {
    queue->copy_without_switch(to, from, bytes);
  } else {
    queue->copy(to, from, {bytes});
  }
}

// Blocks with gaps are only ever copied, so there is one source.
void Executor::start_between_nests(Channel& channel, std::span<const hier::Operand> operands,
                                   const hier::Step& step, uint64_t bytes,
                                   device::Packer& packer) const {
  const uint64_t first = channel.tile * plan_->tiling.tile + step.span.start;
  const auto place = [&](const hier::Operand& operand) {
    return in_message(operand.buffer)
               ? bindings_->strided(operand)
               : kernels::Strided{{}, device::as_address(locate(channel, operand, step)) - first};
  };
  for (const hier::Operand& destination : operands.subspan(1)) {
    packer.add(busy_queue(channel, *bindings_->kernel_gpu),
               kernels::pack_between(place(operands.front()), place(destination), first, bytes));
  }
}

// The checker holds such a move to one block of this rank's, with only scratch on the other side.
void Executor::start_packing(const Channel& channel, std::span<const hier::Operand> operands,
                             const hier::Step& step, uint64_t bytes, device::Queue* queue,
                             device::Packer& packer) const {
  const bool unpacks = in_message(operands.back().buffer);
  const Block block = bindings_->own(unpacks ? operands.back() : operands.front());
  const hier::Span range{channel.tile * plan_->tiling.tile + step.span.start, bytes};
  for (const hier::Operand& scratch : unpacks ? operands.first(1) : operands.subspan(1)) {
    copy_block(block, range, device::as_address(locate(channel, scratch, step)),
               unpacks ? Direction::to_block : Direction::from_block, queue, packer);
  }
}

std::byte* Executor::locate(const Channel& channel, const hier::Operand& operand,
                            const hier::Step& step) const {
  return device::as_pointer(
      bindings_->address(operand, step.span, plan_->tiling, channel.tile, false));
}

device::Queue& Executor::busy_queue(Channel& channel, device::Gpu& gpu) const {
  device::Queue& queue = bindings_->workspace->queue(gpu, channel.number);
  if (channel.busy_queues.empty() || channel.busy_queues.back() != &queue) {
    channel.busy_queues.push_back(&queue);
  }
  return queue;
}

bool Executor::wave_done(Channel& channel) {
  while (!channel.busy_queues.empty() && channel.busy_queues.back()->done()) {
    channel.busy_queues.pop_back();
  }
  while (!channel.transits.empty() && channel.transits.back().transfer.done()) {
    channel.transits.pop_back();
  }
  return channel.busy_queues.empty() && channel.transits.empty();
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
