#include "coll_gpu/side_reader.h"

#include "coll_gpu/describe.h"
#include "engine/pages.h"

#include <utility>

namespace collgpu::component {
namespace {

using engine::Block;
using engine::Where;

class SideReader {
public:
  SideReader(const collgpu_buffer& buffer, Detail detail, engine::Side& side)
      : buffer_(buffer), detail_(detail), side_(side) {}

  void read_regular() {
    const collgpu_type_facts type = collgpu_get_type_facts(buffer_.type);
    side_.stride = type.extent * buffer_.count;
    read_block(side_.first, device::as_address(buffer_.data), buffer_.count, buffer_.type, type,
               side_.blocks);
  }

  void read_table() {
    side_.table.resize(side_.blocks);
    uint64_t next = device::as_address(buffer_.data);
    for (int index = 0; index < side_.blocks; ++index) {
      if (buffer_.counts[index] != 0) {
        const collgpu_buffer block = block_of(buffer_, index);
        const collgpu_type_facts type = collgpu_get_type_facts(block.type);
        const bool placed = buffer_.displacements != nullptr || buffer_.types != nullptr;
        read_block(side_.table[index], placed ? device::as_address(block.data) : next, block.count,
                   block.type, type, 1);
        next += type.extent * block.count;
      }
    }
  }

  void finish() {
    if (lowest_ > highest_) {
      return;
    }
    if (!may_mix_memories()) {
      const Where where = look_at(lowest_);
      side_.first.where = where;
      for (Block& block : side_.table) {
        block.where = where;
      }
    }
    side_.lowest.address = lowest_;
    side_.span = highest_ - lowest_;
  }

private:
  /// Otherwise all the data lie in one array.
  [[nodiscard]] bool may_mix_memories() const {
    return (buffer_.types != nullptr || buffer_.data == MPI_BOTTOM) && device::driver().present;
  }

  /// The first of `blocks` that lie one after another.
  void read_block(Block& block, uint64_t address, int count, MPI_Datatype handle,
                  const collgpu_type_facts& type, int blocks) {
    block.address = address;
    block.bytes = type.size * count;
    if (block.bytes == 0) {
      return;
    }
    const int64_t to_last = type.extent * (int64_t{count} * blocks - 1);
    lowest_ = std::min(lowest_, address + type.true_lower + std::min<int64_t>(to_last, 0));
    highest_ = std::max(highest_, address + type.true_upper + std::max<int64_t>(to_last, 0));

    const bool has_absolute_parts = buffer_.data == MPI_BOTTOM && may_mix_memories();
    if (type.is_one_run && (count == 1 || type.extent == static_cast<int64_t>(type.size))) {
      block.address += type.true_lower;
    } else if (detail_ == Detail::layouts || has_absolute_parts) {
      block.layout = layout_of(handle);
      side_.packs = true;
    }
    if (may_mix_memories()) {
      block.where = look_at(address + type.true_lower);
    }
    if (has_absolute_parts && block.layout != nullptr) {
      look_at_runs(block, type.size);
    }
  }

  void look_at_runs(Block& block, uint64_t element_bytes) {
    uint64_t page = 0;
    block.layout->for_runs(0, element_bytes, [&](int64_t offset, uint64_t, uint64_t) {
      const uint64_t address = block.address + offset;
      if (const uint64_t here = address / engine::Pages::kPageBytes;
          std::exchange(page, here) != here) {
        block.where = look_at(address) == block.where ? block.where : Where::both;
      }
    });
  }

  Where look_at(uint64_t address) {
    const device::Pointer found = device::inspect(device::as_pointer(address));
    device::Pointer& known = side_.lowest;
    if (found.on_device && !known.on_device) {
      known = found;
    }
    const bool on_known_gpu = found.on_device && found.ordinal == known.ordinal;
    side_.suits_kernels &= on_known_gpu;
    side_.in_one_allocation &= found.buffer_id == known.buffer_id;
    known.managed |= found.managed;
    known.error = found.on_device ? std::max(known.error, found.error) : known.error;
    // Kernels do not reach other GPUs, but copies do.
    return on_known_gpu ? Where::device : found.on_device ? Where::both : Where::host;
  }

  const collgpu_buffer& buffer_;
  Detail detail_;
  engine::Side& side_;
  uint64_t lowest_ = ~uint64_t{0};
  uint64_t highest_ = 0;
};

} // namespace

void read_side(const collgpu_buffer& buffer, int blocks, Detail detail, engine::Side& side) {
  side.blocks = blocks;
  if (blocks == 0) {
    return;
  }
  SideReader reader(buffer, detail, side);
  if (buffer.counts != nullptr) {
    reader.read_table();
  } else {
    reader.read_regular();
  }
  reader.finish();
}

collgpu_buffer block_of(const collgpu_buffer& buffer, int index) {
  collgpu_buffer block{};
  block.count = buffer.counts != nullptr ? buffer.counts[index] : buffer.count;
  block.type = buffer.types != nullptr ? buffer.types[index] : buffer.type;
  const int64_t unit = buffer.types != nullptr ? 1 : collgpu_get_type_facts(block.type).extent;
  const int64_t displacement = buffer.wide_displacements != nullptr
                                   ? buffer.wide_displacements[index]
                               : buffer.displacements != nullptr ? buffer.displacements[index]
                                                                 : int64_t{buffer.count} * index;
  block.data = device::as_pointer(device::as_address(buffer.data) + displacement * unit);
  return block;
}

} // namespace collgpu::component
