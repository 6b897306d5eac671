#include "engine/staging.h"

#include <limits>

namespace collgpu::engine {
namespace {

/// Whether CUDA copies rows of `width` that are `pitch` apart in one call.
bool makes_rows(size_t width, int64_t pitch) {
  return pitch >= static_cast<int64_t>(width) && pitch <= std::numeric_limits<int32_t>::max();
}

} // namespace

void Layout::add_run(int64_t offset, size_t bytes) {
  if (!element_.empty() && element_.back().shape.width == bytes) {
    device::Rectangle& shape = element_.back().shape;
    const int64_t distance = offset - element_.back().offset;
    if (shape.height == 1 && makes_rows(bytes, distance)) {
      shape.pitch = distance;
    }
    if (shape.pitch != 0 && distance == static_cast<int64_t>(shape.height * shape.pitch)) {
      ++shape.height;
      return;
    }
  }
  element_.push_back({offset, {bytes}});
}

std::vector<Layout::Block> Layout::blocks() const {
  std::vector<Block> all;
  for (const auto& [offset, shape] : element_) {
    if (shape.height == 1 && extent_ == static_cast<int64_t>(shape.width)) {
      all.push_back({offset, {shape.width * count_}});
    } else if (shape.height < count_ && makes_rows(shape.width, extent_)) {
      for (size_t row = 0; row < shape.height; ++row) { // The same row of every element.
        all.push_back({offset + static_cast<int64_t>(row * shape.pitch),
                       {shape.width, count_, static_cast<size_t>(extent_)}});
      }
    } else {
      for (size_t element = 0; element < count_; ++element) {
        all.push_back({offset + static_cast<int64_t>(element) * extent_, shape});
      }
    }
  }
  return all;
}

Staging::Staging(Process& process, const Layout& layout, int64_t first, size_t span)
    : process_(process), waiter_(process.environment()), workspace_(process.lease_workspace()),
      blocks_(layout.blocks()), first_(first), span_(span) {}

void* Staging::stand_in(const device::Pointer& data, const void* buffer, bool copy_in) {
  const std::shared_ptr<device::Gpu> gpu = process_.gpus().find(data);
  waiter_.until("work on the default stream", [&] { return gpu->default_stream_idle(); });

  // A user's operator may rely on the alignment that the buffer has.
  constexpr size_t kAlignment = alignof(std::max_align_t);
  const size_t skew = (device::as_address(buffer) + first_) % kAlignment;
  constexpr size_t kPinnedBytes = device::Queue::kBounceBytes / 2;
  std::byte* memory =
      skew + span_ <= kPinnedBytes
          ? workspace_->queue(*gpu).bounce_buffer() + stand_ins_++ * kPinnedBytes
          : large_.emplace_back(std::make_unique_for_overwrite<std::byte[]>(skew + span_)).get();
  void* host = device::as_pointer(device::as_address(memory) + skew - first_);
  if (copy_in) {
    copy(*gpu, host, buffer);
  }
  return host;
}

void Staging::copy_back(const device::Pointer& data, void* buffer, const void* stand_in) {
  copy(*process_.gpus().find(data), buffer, stand_in);
}

void Staging::copy(device::Gpu& gpu, const void* to, const void* from) {
  device::Queue& queue = workspace_->queue(gpu);
  for (const auto& [offset, shape] : blocks_) {
    queue.copy(device::as_address(to) + offset, device::as_address(from) + offset, shape);
  }
  waiter_.until("a copy to or from the GPU", [&] { return queue.done(); });
}

} // namespace collgpu::engine
