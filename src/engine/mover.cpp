#include "engine/mover.h"

#include "engine/block_copy.h"
#include "hier/cost_model.h"
#include "kernels/host_reduce.h"

namespace collgpu::engine {

GpuWork::GpuWork(const Wave& wave, const Bindings& bindings) {
  for (const hier::Step& step : wave.steps) {
    const uint64_t bytes = bindings.length_of(step, wave.tiling, wave.tile);
    const auto operands = wave.program.operands_of(step);
    device::Gpu* its_gpu = step.action == hier::Action::move ? bindings.gpu_of(operands) : nullptr;
    is_whole_wave &= bytes == 0 || (its_gpu != nullptr && !bindings.directory.has_nests() &&
                                    !bindings.has_layout(operands.front()) &&
                                    !bindings.has_layout(operands.back()));
    if (bytes != 0 && its_gpu != nullptr) {
      gpu = its_gpu;
      ++moves;
      longest = std::max(longest, bytes);
      accessed += bytes * operands.size();
    }
  }
}

void Mover::start(const Wave& wave, const Bindings& bindings,
                  std::vector<device::Queue*>& busy_queues) {
  wave_ = &wave;
  bindings_ = &bindings;
  busy_queues_ = &busy_queues;
  device::Packer packer(bindings.most_blocks);
  device::Gpu* kernel_gpu = gpu_for_kernels();
  kernel_moves_.clear();
  for (const hier::Step& step : wave_->steps) {
    const uint64_t bytes = bindings_->length_of(step, wave_->tiling, wave_->tile);
    if (step.action != hier::Action::move || bytes == 0) {
      continue;
    }
    const auto operands = wave_->program.operands_of(step);
    device::Gpu* gpu = bindings_->gpu_of(operands);
    const auto queue = [&] { return gpu != nullptr ? &busy_queue(*gpu) : nullptr; };
    if (bindings_->directory.has_nests()) {
      start_between_nests(step, bytes, packer);
    } else if (bindings_->has_layout(operands.front()) || bindings_->has_layout(operands.back())) {
      start_packing(step, bytes, queue(), packer);
    } else if (gpu != nullptr && kernel_gpu != nullptr) {
      kernel_moves_.push_back(&step);
    } else {
      start_plain(step, bytes, queue());
    }
  }
  packer.launch();
  if (!kernel_moves_.empty()) {
    lowering_.launch_wave(wave, kernel_moves_, bindings, busy_queue(*kernel_gpu));
  }
}

device::Gpu* Mover::gpu_for_kernels() const {
  if (bindings_->copying_gpu == nullptr) {
    return bindings_->kernel_gpu;
  }
  const GpuWork work(*wave_, *bindings_);
  return hier::Machine{}.copies_by_kernel(work.moves, work.longest, bindings_->gpu_sharers)
             ? bindings_->copying_gpu
             : nullptr;
}

// The checker holds plans to one destination here, and to one source if a block is involved.
void Mover::start_plain(const hier::Step& step, uint64_t bytes, device::Queue* queue) {
  const auto operands = wave_->program.operands_of(step);
  const kernels::Reduction reduction = bindings_->call->reduction;
  const uint64_t to = locate(operands.back(), step);
  const uint64_t from = locate(operands.front(), step);
  if (gap_in(reduction.type).bytes != 0 && step.sources == 1) {
    copy_around_gaps(reduction.type, to, from, bytes, queue);
  } else if (queue == nullptr) {
    sources_.clear();
    for (const hier::Operand& source : wave_->program.sources(step)) {
      sources_.push_back(device::as_pointer(locate(source, step)));
    }
    kernels::reduce_on_host(reduction, sources_, device::as_pointer(to), bytes);
  } else if (bindings_->time_sliced && operands.back().buffer == hier::Buffer::output) {
    queue->copy_without_switch(to, from, bytes);
  } else {
    queue->copy(to, from, {bytes});
  }
}

// Blocks with gaps are only ever copied, so there is one source.
void Mover::start_between_nests(const hier::Step& step, uint64_t bytes, device::Packer& packer) {
  const auto operands = wave_->program.operands_of(step);
  const uint64_t first = wave_->position_of(step);
  const auto place = [&](const hier::Operand& operand) {
    return in_message(operand.buffer) ? bindings_->strided(operand)
                                      : kernels::Strided{{}, locate(operand, step) - first};
  };
  for (const hier::Operand& destination : operands.subspan(1)) {
    packer.add(busy_queue(*bindings_->kernel_gpu),
               kernels::pack_between(place(operands.front()), place(destination), first, bytes));
  }
}

// The checker holds such a move to one block of this rank's, with only scratch on the other side.
void Mover::start_packing(const hier::Step& step, uint64_t bytes, device::Queue* queue,
                          device::Packer& packer) const {
  const auto operands = wave_->program.operands_of(step);
  const bool unpacks = in_message(operands.back().buffer);
  const Block block = bindings_->own(unpacks ? operands.back() : operands.front());
  for (const hier::Operand& scratch : unpacks ? operands.first(1) : operands.subspan(1)) {
    copy_block(block, {wave_->position_of(step), bytes}, locate(scratch, step),
               unpacks ? Direction::to_block : Direction::from_block, queue, packer);
  }
}

device::Queue& Mover::busy_queue(device::Gpu& gpu) {
  device::Queue& queue = bindings_->workspace->queue(gpu, wave_->channel());
  if (busy_queues_->empty() || busy_queues_->back() != &queue) {
    busy_queues_->push_back(&queue);
  }
  return queue;
}

} // namespace collgpu::engine
