#include "engine/block_copy.h"

#include "engine/environment.h"

#include <cstring>

namespace collgpu::engine {
namespace {

void copy_rows(uint64_t to, uint64_t from, device::Rectangle shape, device::Queue* queue) {
  if (queue != nullptr) {
    queue->copy(to, from, shape);
    return;
  }
  for (size_t at = 0, row = 0; row < shape.height; ++row, at += shape.pitch) {
    std::memmove(device::as_pointer(to + at), device::as_pointer(from + at), shape.width);
  }
}

/// Zero if no kernel can run, or reach `packed`.
uint64_t address_for_kernels(device::Queue& queue, const kernels::Layout& layout, uint64_t packed) {
  uint64_t address = 0;
  failure_of([&] {
    queue.prepare_to_pack(layout.runs() > 1);
    const device::ContextScope scope(queue.gpu().context());
    const void* pointer = device::as_pointer(packed);
    address = device::inspect(pointer).on_device ? packed : device::pinned_address(pointer);
  });
  return address;
}

} // namespace

void copy_block(const Block& block, hier::Span range, uint64_t packed, Direction direction,
                device::Queue* queue, device::Packer& packer) {
  const bool unpacks = direction == Direction::to_block;
  const auto copy_run = [&](int64_t offset, uint64_t position, uint64_t length) {
    const uint64_t spread = block.address + offset;
    const uint64_t dense = packed + position - range.start;
    copy_rows(unpacks ? spread : dense, unpacks ? dense : spread, {length}, queue);
  };
  if (block.layout == nullptr) {
    copy_run(static_cast<int64_t>(range.start), range.start, range.length);
    return;
  }
  kernels::Pack pack{};
  pack.packed =
      block.where == Where::device ? address_for_kernels(*queue, *block.layout, packed) : 0;
  if (pack.packed == 0) {
    block.layout->for_runs(range.start, range.length, copy_run);
    return;
  }
  pack.spread = block.address;
  pack.first = range.start;
  pack.bytes = range.length;
  pack.unpacks = unpacks;
  packer.add(*queue, *block.layout, pack);
}

void copy_around_gaps(kernels::Type type, uint64_t to, uint64_t from, uint64_t bytes,
                      device::Queue* queue) {
  const kernels::Gap gap = gap_in(type);
  const size_t size = size_of(type);
  const size_t after = gap.start + gap.bytes;
  copy_rows(to, from, {gap.start, bytes / size, size}, queue);
  if (after < size) {
    copy_rows(to + after, from + after, {size - after, bytes / size, size}, queue);
  }
}

} // namespace collgpu::engine
