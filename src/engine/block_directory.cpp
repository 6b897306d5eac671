#include "engine/block_directory.h"

namespace collgpu::engine {
namespace {

using hier::Buffer;

kernels::Strided strided(const Block& block) {
  return block.layout != nullptr && block.layout->runs() == 1 ? block.layout->at(block.address)
                                                              : kernels::Strided{{}, block.address};
}

} // namespace

bool BlockDirectory::can_describe(const Side& side, uint64_t least_run) {
  for (int index = 0; side.packs && index < side.blocks; ++index) {
    const kernels::Layout* layout = side[index].layout;
    if (layout != nullptr && (layout->runs() > 1 || layout->first_run_bytes() < least_run)) {
      return false;
    }
  }
  return true;
}

template <class T, class Describe>
std::vector<T> BlockDirectory::row_of(const Call& call, Describe describe) const {
  std::vector<T> row(2 * ranks_);
  for (const Buffer buffer : {Buffer::input, Buffer::output}) {
    const Side& side = call.side(buffer);
    for (int number = 0; number < side.blocks; ++number) {
      if (const Block block = side[number]; block.bytes != 0) {
        row[index(buffer, 0, number)] = describe(side, block);
      }
    }
  }
  return row;
}

void BlockDirectory::exchange(const Call& call, bool in_place, ControlBlock& control,
                              const Waiter& waiter) {
  const int ranks = control.ranks();
  ranks_ = ranks;
  const auto describe = [](const Side& side, const Block& block) {
    return Entry{strided(block).address - side.lowest.address, block.bytes};
  };
  entries_ = control.exchange_rows(row_of<Entry>(call, describe), waiter);

  const hier::Shape& shape = call.shape;
  for (int from = 0; from < ranks; ++from) {
    for (int to = 0; to < ranks; ++to) {
      const int inputs = shape.blocks(Buffer::input, from, ranks);
      const int outputs = shape.blocks(Buffer::output, to, ranks);
      if (inputs == 0 || outputs == 0 || (from == to && in_place)) {
        continue;
      }
      const uint64_t sent = at(Buffer::input, from, inputs > 1 ? to : 0).bytes;
      uint64_t& room = entries_[index(Buffer::output, to, outputs > 1 ? from : 0)].bytes;
      require_room(shape, from, to, sent, room);
      room = sent;
    }
  }
}

void BlockDirectory::exchange_nests(const Call& call, ControlBlock& control, const Waiter& waiter) {
  const auto describe = [](const Side&, const Block& block) { return strided(block).nest; };
  nests_ = control.exchange_rows(row_of<kernels::Nest>(call, describe), waiter);
}

kernels::Strided BlockDirectory::locate(const hier::Operand& block, uint64_t lowest) const {
  const size_t place = index(block.buffer, block.owner, block.block);
  return {has_nests() ? nests_[place] : kernels::Nest{}, lowest + entries_[place].offset};
}

uint64_t BlockDirectory::span(Buffer buffer, int rank) const {
  uint64_t span = 0;
  for (int block = 0; block < static_cast<int>(ranks_); ++block) {
    const kernels::Strided place = locate({buffer, rank, 0, block}, 0);
    const auto [lowest, end] = place.reach(at(buffer, rank, block).bytes);
    if (place.address < static_cast<uint64_t>(-lowest) || place.address + end < place.address) {
      throw std::runtime_error("a peer's block lies outside the address space");
    }
    span = std::max(span, place.address + end);
  }
  return span;
}

} // namespace collgpu::engine
