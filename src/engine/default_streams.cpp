#include "engine/default_streams.h"

#include "device/queue.h"

#include <algorithm>

namespace collgpu::engine {

CallGpus find_gpus(const Call& call, device::Gpus& gpus) {
  const device::Pointer& input = call.input.lowest;
  const device::Pointer& output = call.output.lowest;
  const bool same_place = input.on_device && output.on_device && input.context == output.context &&
                          input.ordinal == output.ordinal;
  const std::shared_ptr<device::Gpu> first = gpus.find(input);
  return {first, same_place ? first : gpus.find(output)};
}

DefaultStreams::DefaultStreams(CallGpus gpus, bool is_request)
    : gpus_(std::move(gpus)), is_request_(is_request), are_behind_us_(!gpus_[0] && !gpus_[1]) {
  if (gpus_[1] == gpus_[0]) {
    gpus_[1].reset();
  }
}

void DefaultStreams::mark() noexcept {
  try {
    for (const std::shared_ptr<device::Gpu>& gpu : gpus_) {
      if (gpu && !are_behind_us_) {
        marks_.emplace_back(gpu);
      }
    }
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
  caller_ = std::thread::id{};
}

bool DefaultStreams::look() {
  bool are_idle = false;
  if (caller_ == std::this_thread::get_id()) {
    are_idle =
        std::ranges::all_of(gpus_, [](auto& gpu) { return !gpu || gpu->default_stream_idle(); });
  } else if (are_marked()) {
    if (failure_) {
      std::rethrow_exception(failure_);
    }
    are_idle = std::ranges::all_of(marks_, &device::Mark::reached);
  }
  if (are_idle) { // Until they are marked, other threads must only read.
    are_behind_us_ = true;
  }
  return are_idle;
}

void DefaultStreams::drain(const Waiter& waiter) {
  waiter.until("work on the default stream", [&] { return are_drained(); });
}

void DefaultStreams::queue_behind(device::Queue& queue) {
  if (!are_behind_us_ && caller_ == std::this_thread::get_id()) {
    queue.follow_default_stream(!is_request_);
    are_behind_us_ = true;
  }
}

} // namespace collgpu::engine
