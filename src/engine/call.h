// A collective call, free of MPI's types.
#pragma once

#include "device/pointer.h"
#include "hier/shape.h"
#include "kernels/layout.h"

namespace collgpu::engine {

/// A datatype of absolute addresses can have parts in both kinds of memory.
enum class Where : uint8_t { host, device, both };

/// See hier::Shape.
struct Block {
  uint64_t address = 0; ///< Of the data or, with a layout, of what its offsets count from.
  uint64_t bytes = 0;
  const kernels::Layout* layout = nullptr; ///< Null if the data are contiguous.
  Where where = Where::host;
};

/// A rank's input or output.
struct Side {
  /// The address is that of the lowest byte. The rest describes a part on a GPU, if there is one.
  device::Pointer lowest;
  uint64_t span = 0;         ///< From there to past the highest byte. Zero if there are no data.
  bool suits_kernels = true; ///< All the data are on one GPU.
  bool in_one_allocation = true;
  bool packs = false; ///< Some block has a layout.
  int blocks = 0;
  Block first;
  int64_t stride = 0;
  std::vector<Block> table{}; ///< In place of the last two, in the v and w forms.

  [[nodiscard]] Block operator[](int index) const {
    return table.empty()
               ? Block{first.address + index * stride, first.bytes, first.layout, first.where}
               : table[index];
  }
  [[nodiscard]] uint64_t bytes() const {
    uint64_t total = table.empty() ? blocks * first.bytes : 0;
    for (const Block& block : table) {
      total += block.bytes;
    }
    return total;
  }
  /// Whether others can find the blocks from the call's shape.
  [[nodiscard]] bool is_regular() const {
    return table.empty() && (blocks <= 1 || stride == static_cast<int64_t>(first.bytes));
  }
};

struct Call {
  hier::Shape shape; ///< If it is ragged, its bytes are those of this rank's longest block.
  kernels::Reduction reduction;
  Side input;
  Side output;
  bool in_place = false;

  [[nodiscard]] const Side& side(hier::Buffer buffer) const {
    return buffer == hier::Buffer::input ? input : output;
  }
  /// In a personal collective: what this rank, `from`, sends to another; and the room that this
  /// rank, `to`, has for another's block.
  [[nodiscard]] uint64_t bytes_for(int from, int to) const {
    return input.blocks != 0 && shape.links(from, to) ? input[shape.block_for(to)].bytes : 0;
  }
  [[nodiscard]] uint64_t room_for(int from, int to) const {
    return output.blocks != 0 && shape.links(from, to) ? output[shape.block_from(from)].bytes : 0;
  }
  /// Of this rank's larger buffer.
  [[nodiscard]] uint64_t own_bytes() const { return std::max(input.bytes(), output.bytes()); }
  [[nodiscard]] bool has_device_buffer() const {
    return input.lowest.on_device || output.lowest.on_device;
  }
  [[nodiscard]] const device::Pointer& device_buffer() const {
    return input.lowest.on_device ? input.lowest : output.lowest;
  }
};

} // namespace collgpu::engine
