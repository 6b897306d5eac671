#include "device/mark.h"

namespace collgpu::device {

Mark::Mark(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)), event_(nullptr, {gpu_.get()}) {
  // An event is work for the GPU, and on one that is time-sliced it waits for our turn.
  if (!gpu_->default_stream_idle()) {
    const ContextScope scope(gpu_->context());
    CUevent event = nullptr;
    COLLGPU_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    event_.reset(event);
    COLLGPU_CUDA(cuEventRecord, event, CU_STREAM_LEGACY);
  }
}

bool Mark::reached() const {
  if (!event_) {
    return true;
  }
  const ContextScope scope(gpu_->context());
  return is_ready(driver().cuEventQuery(event_.get()), "cuEventQuery");
}

void Mark::Destroy::operator()(CUevent event) const {
  if (gpu->alive()) {
    driver().cuEventDestroy(event);
  }
}

} // namespace collgpu::device
