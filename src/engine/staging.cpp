#include "engine/staging.h"

#include "device/range.h"

#include <set>

namespace collgpu::engine {

namespace {

/// A datatype of absolute addresses can span most of the address space.
constexpr uint64_t kMostSpan = uint64_t{1} << 38;

/// The whole granules that hold data, as starts and ends.
std::map<uint64_t, uint64_t> clusters_of(const Side& side) {
  constexpr uint64_t kGranule = 2 * hier::MiB;
  std::set<uint64_t> granules;
  for (int index = 0; index < side.blocks; ++index) {
    const Block block = side[index];
    const auto add = [&](int64_t offset, uint64_t, uint64_t bytes) {
      const uint64_t start = block.address + offset;
      for (uint64_t at = start / kGranule * kGranule; bytes != 0 && at < start + bytes;
           at += kGranule) {
        granules.insert(at);
      }
    };
    block.layout != nullptr ? block.layout->for_runs(0, block.bytes, add) : add(0, 0, block.bytes);
  }
  std::map<uint64_t, uint64_t> clusters;
  for (const uint64_t at : granules) {
    const bool follows = !clusters.empty() && clusters.rbegin()->second == at;
    (follows ? clusters.rbegin()->second : clusters[at]) = at + kGranule;
  }
  return clusters;
}

} // namespace

StandIn::StandIn(const Side& side) {
  if (side.span > kMostSpan) {
    map_clusters(side);
    return;
  }
  shift_ = device::as_address(pages_.emplace_back(Pages::kPageBytes + side.span).data()) -
           side.lowest.address / Pages::kPageBytes * Pages::kPageBytes;
}

// No free range may be as long as the span, so this looks for a shift at which all the data fit.
void StandIn::map_clusters(const Side& side) {
  const std::map<uint64_t, uint64_t> clusters = clusters_of(side);
  const auto map_all = [&] {
    pages_.clear();
    for (const auto& [start, end] : clusters) {
      pages_.emplace_back(end - start, device::as_pointer(start + shift_));
    }
  };
  for (uint64_t step = kMostSpan * 4; step >= hier::MiB; step /= 2) {
    for (const uint64_t steps : {-1, 1, -3, 3, -5, 5, -7, 7}) {
      shift_ = steps * step;
      if (failure_of(map_all).empty()) {
        return;
      }
    }
  }
  throw std::runtime_error("no host memory can be had in the shape of the datatype");
}

// The data pass through pinned memory, packed, as many blocks at a time as fit.
void StandIn::copy(const Side& side, Direction direction, Process& process,
                   const Waiter& waiter) const {
  if (side.span == 0) {
    return;
  }
  const device::Range range(direction == Direction::from_block ? "stage in" : "stage out");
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
  device::Packer packer(process.environment().settings.most_blocks);
  const auto copy_stand_ins = [&](Direction way) {
    for (const auto& [block, part, packed] : pieces) {
      copy_block({block.address + shift_, block.bytes, block.layout}, part, packed, way, nullptr,
                 packer);
    }
  };
  const auto copy_pieces = [&] {
    if (direction == Direction::to_block) {
      copy_stand_ins(Direction::from_block);
    }
    for (const auto& [block, part, packed] : pieces) {
      copy_block(block, part, packed, direction, block.where == Where::host ? nullptr : queue,
                 packer);
    }
    packer.launch();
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
