#include "engine/staging.h"

namespace collgpu::engine {

// The data pass through pinned memory, packed, as many blocks at a time as fit.
void StandIn::copy(const Side& side, Direction direction, Process& process,
                   const Waiter& waiter) const {
  if (side.span == 0) {
    return;
  }
  const Lease<Workspace> workspace = process.lease_workspace();
  const std::shared_ptr<device::Gpu> gpu = process.gpus().find(side.lowest);
  device::Queue* queue = gpu ? &workspace->queue(*gpu) : nullptr;
  std::vector<std::byte> unpinned(gpu ? 0 : device::Queue::kBounceBytes);
  const uint64_t bounce = device::as_address(gpu ? queue->bounce_buffer() : unpinned.data());

  // A call that failed may have left copies under way.
  const auto await_copies = [&] {
    waiter.until("a copy to or from the GPU", [&] { return !gpu || queue->done(); });
  };
  await_copies();

  struct Piece {
    Block block;
    hier::Span range;
    uint64_t packed;
  };
  std::vector<Piece> pieces;
  const auto copy_stand_ins = [&](Direction way) {
    for (const auto& [block, range, packed] : pieces) {
      copy_block({block.address + shift_, block.bytes, block.layout}, range, packed, way, nullptr,
                 0);
    }
  };
  const auto copy_pieces = [&] {
    if (direction == Direction::to_block) {
      copy_stand_ins(Direction::from_block);
    }
    for (const auto& [block, range, packed] : pieces) {
      copy_block(block, range, packed, direction, block.where == Where::host ? nullptr : queue,
                 process.environment().settings.most_blocks);
    }
    await_copies();
    if (direction == Direction::from_block) {
      copy_stand_ins(Direction::to_block);
    }
    pieces.clear();
  };

  uint64_t used = 0;
  for (int index = 0; index < side.blocks; ++index) {
    const Block block = side[index];
    for (uint64_t done = 0; done < block.bytes;) {
      const uint64_t length = std::min(block.bytes - done, device::Queue::kBounceBytes - used);
      pieces.push_back({block, {done, length}, bounce + used});
      done += length;
      used += hier::round_up(length, hier::kGranule);
      if (used == device::Queue::kBounceBytes) {
        copy_pieces();
        used = 0;
      }
    }
  }
  copy_pieces();
}

} // namespace collgpu::engine
