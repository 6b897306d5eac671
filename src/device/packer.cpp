#include "device/packer.h"

namespace collgpu::device {

unsigned Packer::allowed_blocks() const {
  const int capacity = queue_->gpu().block_capacity();
  return most_blocks_ != 0 ? std::min(most_blocks_, capacity) : capacity;
}

void Packer::add(Queue& queue, const kernels::Layout& layout, kernels::Pack rest) {
  while (rest.bytes != 0) {
    kernels::Pack part = rest;
    const std::span<const kernels::Run> runs = layout.prepare(part);
    part.runs = runs.empty() ? 0 : queue.upload(runs);
    add(queue, part);
    if (!runs.empty()) {
      launch();
    }
    rest.packed += part.bytes;
    rest.first += part.bytes;
    rest.bytes -= part.bytes;
  }
}

void Packer::add(Queue& queue, const kernels::Pack& pack) {
  if (queue_ != &queue || packs_.count == std::min(kernels::Packs::kCapacity, allowed_blocks())) {
    launch();
    queue_ = &queue;
  }
  packs_.packs[packs_.count++] = pack;
}

void Packer::launch() {
  if (packs_.count == 0) {
    return;
  }
  uint64_t most_accesses = 0;
  for (const kernels::Pack& pack : std::span(packs_.packs, packs_.count)) {
    most_accesses = std::max(most_accesses, pack.bytes / pack.width);
  }
  const uint64_t blocks_each = std::min<uint64_t>(1 + (most_accesses - 1) / kernels::kPackThreads,
                                                  allowed_blocks() / packs_.count);
  queue_->pack(packs_, static_cast<unsigned>(blocks_each) * packs_.count);
  packs_.count = 0;
}

} // namespace collgpu::device
