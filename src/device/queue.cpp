#include "device/queue.h"

#include <algorithm>
#include <atomic>

namespace collgpu::device {

bool stream_idle(CUstream stream) {
  return is_ready(driver().cuStreamQuery(stream), "cuStreamQuery");
}

Queue::Queue(Gpu& gpu)
    : gpu_(gpu), own_stream_(gpu.create_stream()), stream_(own_stream_),
      doorbell_(new(gpu.allocate_pinned(sizeof(kernels::Doorbell))) kernels::Doorbell{}) {
  doorbell_->done = kFirstTicket;
}

// A launch on the default stream itself is 0.7 us faster than one behind an event. But it loses our
// priority, and so waits for all the blocks of a kernel on any other stream. So after one that was
// slow, the next few thousand go behind an event.
void Queue::follow_default_stream(bool may_join) {
  // Work that is under way must not be overtaken.
  if (stream_ == CU_STREAM_LEGACY ||
      (may_join && wary_launches_ == 0 && !copying_ && !is_running())) {
    stream_ = CU_STREAM_LEGACY;
    return;
  }
  wary_launches_ -= wary_launches_ != 0 ? 1 : 0;
  const ContextScope scope(gpu_.context());
  event_ = event_ != nullptr ? event_ : gpu_.create_event();
  COLLGPU_CUDA(cuEventRecord, event_, CU_STREAM_LEGACY);
  COLLGPU_CUDA(cuStreamWaitEvent, stream_, event_, 0);
}

void Queue::launch(kernels::LaunchWriter& writer) {
  const size_t kernel = writer.kernel();
  start_with_doorbell(kernel, writer.blocks(), writer.threads_for(kernel), &writer.launch(),
                      writer.launch_bytes(), writer.launch().header.ending);
}

void Queue::launch(kernels::Copies& copies) {
  start(kernels::copy_kernel(), copies.blocks(), kernels::kCopyThreads, &copies,
        copies.argument_bytes());
  copying_ = true;
}

void Queue::set_gate(kernels::Gate gate) {
  if (gate == kernels::Gate::closed) {
    doorbell_->turned_back = 0;
  }
  std::atomic_ref(doorbell_->gate).store(gate, std::memory_order_release);
}

void Queue::start(size_t kernel, unsigned blocks, unsigned threads, void* argument, size_t bytes) {
  const ContextScope scope(gpu_.context());
  std::array<void*, 5> arguments{CU_LAUNCH_PARAM_BUFFER_POINTER, argument,
                                 CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  COLLGPU_CUDA(cuLaunchKernel, gpu_.kernel(kernel), blocks, 1, 1, threads, 1, 1, 0, stream_,
               nullptr, arguments.data());
}

void Queue::start_with_doorbell(size_t kernel, unsigned blocks, unsigned threads, void* argument,
                                size_t bytes, kernels::Ending& ending) {
  ending.doorbell = as_address(doorbell_);
  ending.ticket = ticket_ + 1;
  start(kernel, blocks, threads, argument, bytes);
  ++ticket_;
  polls_ = 0;
}

void Queue::prepare_to_pack(bool lists_runs) {
  gpu_.load_kernels();
  if (pack_counter_ == 0) {
    const uint64_t counter = gpu_.allocate(sizeof(uint32_t));
    clear(counter, sizeof(uint32_t));
    pack_counter_ = counter;
  }
  if (lists_runs && runs_ == 0) {
    runs_ = gpu_.allocate(kernels::Layout::kRunsPerLaunch * sizeof(kernels::Run));
  }
}

uint64_t Queue::upload(std::span<const kernels::Run> runs) {
  copy(runs_, as_address(runs.data()), {runs.size_bytes()});
  return runs_;
}

void Queue::pack(kernels::Packs& packs, unsigned blocks) {
  packs.ending = {.doorbell = 0, .counter = pack_counter_, .ticket = 0, .results_are_local = false};
  start_with_doorbell(kernels::pack_kernel(), blocks, kernels::kPackThreads, &packs,
                      offsetof(kernels::Packs, packs) + packs.count * sizeof(kernels::Pack),
                      packs.ending);
}

void Queue::copy(uint64_t to, uint64_t from, Rectangle shape) {
  const ContextScope scope(gpu_.context());
  copying_ = true;
  if (shape.height == 1) {
    COLLGPU_CUDA(cuMemcpyAsync, to, from, shape.width, stream_);
    return;
  }
  CUDA_MEMCPY2D rows{};
  rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  rows.srcDevice = from;
  rows.dstDevice = to;
  rows.srcPitch = rows.dstPitch = shape.pitch;
  rows.WidthInBytes = shape.width;
  rows.Height = shape.height;
  COLLGPU_CUDA(cuMemcpy2DAsync, &rows, stream_);
}

void Queue::copy_without_switch(uint64_t to, uint64_t from, size_t bytes) {
  constexpr size_t kCopyEngineBytes = 32 << 10;
  if (bytes == 1 || bytes >= kCopyEngineBytes) {
    copy(to, from, {bytes});
    return;
  }
  const Rectangle two_rows{bytes / 2, 2, bytes / 2};
  copy(to, from, two_rows);
  if (bytes % 2 != 0) {
    copy(to + 1, from + 1, two_rows);
  }
}

void Queue::clear(uint64_t address, size_t bytes) {
  const ContextScope scope(gpu_.context());
  copying_ = true;
  COLLGPU_CUDA(cuMemsetD8Async, address, 0, bytes, stream_);
}

bool Queue::done() {
  // The doorbell rings microseconds before the driver knows that a kernel has ended. The driver
  // is still asked now and then, because a kernel that faults never rings.
  const bool running = is_running();
  constexpr unsigned kPollsPerQuery = 1U << 14;
  if (copying_ || (running && ++polls_ % kPollsPerQuery == 0)) {
    wary_launches_ = running && stream_ == CU_STREAM_LEGACY ? kWaryLaunches : wary_launches_;
    const ContextScope scope(gpu_.context());
    copying_ = !stream_idle(copying_ ? stream_ : own_stream_) && copying_;
  }
  if (copying_ || running) {
    return false;
  }
  stream_ = own_stream_;
  return true;
}

void Queue::give_up() { std::atomic_ref(doorbell_->give_up).store(1); }

std::byte* Queue::bounce_buffer() {
  if (bounce_ == nullptr) {
    try {
      bounce_ = gpu_.allocate_pinned(kBounceBytes);
    } catch (const std::runtime_error&) {
      unpinned_bounce_.resize(kBounceBytes);
      bounce_ = unpinned_bounce_.data();
    }
  }
  return bounce_;
}

} // namespace collgpu::device
