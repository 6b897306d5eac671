// Long plain copies between buffers of any alignment.
//
// Memory is quickest when the whole GPU sweeps through it in order, a little for each thread. The
// interpreter's tiles are too long for that, and its blocks too slow to start and end.
//
// After any change, check in the machine code that both rows' loads start before either is used.
#pragma once

#include "kernels/access.h"

#include <cstddef>

namespace collgpu::kernels {

/// A warp copies one *slice*, of so many rows.
constexpr unsigned kSliceRows = 2;
constexpr unsigned kSliceBytes = kSliceRows * kRowBytes;
constexpr unsigned kCopyWarps = 4;
constexpr unsigned kCopyThreads = kCopyWarps * kWarp;
/// Copies are cut into *pieces*, each for so many thread blocks.
constexpr unsigned kPieceBlocks = 16;
constexpr unsigned kPieceSlices = kPieceBlocks * kCopyWarps;
constexpr unsigned kPieceBytes = kPieceSlices * kSliceBytes;
/// The line of all pieces is cut into so many *stretches*, which are copied side by side. That
/// keeps the links to as many peers busy, whatever the copies' lengths.
constexpr unsigned kStretches = 8;

struct Copy {
  uint64_t to;
  uint64_t from;
  uint64_t bytes;
  uint32_t first_piece;
};

/// The copy kernel's argument. The copies must be independent of each other.
struct Copies {
  static constexpr unsigned kCapacity = 64;

  uint32_t pieces;
  uint32_t count;
  Copy copies[kCapacity];

  void add(uint64_t to, uint64_t from, uint64_t bytes) {
    copies[count++] = {to, from, bytes, pieces};
    pieces += 1 + bytes / kPieceBytes;
  }
  [[nodiscard]] size_t argument_bytes() const {
    return offsetof(Copies, copies) + count * sizeof(Copy);
  }
  [[nodiscard]] COLLGPU_INLINE unsigned stretch_pieces() const {
    return (pieces + kStretches - 1) / kStretches;
  }
  /// Some at the end of a copy, or of the last stretches, have nothing to do.
  [[nodiscard]] unsigned blocks() const { return stretch_pieces() * kStretches * kPieceBlocks; }
  [[nodiscard]] COLLGPU_INLINE const Copy& copy_with(unsigned piece) const {
    unsigned index = 0;
    COLLGPU_LOOP
    for (unsigned left = count; left > 1; left -= left / 2) {
      index += copies[index + left / 2].first_piece <= piece ? left / 2 : 0;
    }
    return copies[index];
  }
};

/// A thread's part of a copy's `slice`. Slices count from the destination's first whole row.
template <class Hardware>
COLLGPU_DEVICE void copy_slice(const Copy& copy, Hardware hardware, unsigned slice, unsigned lane) {
  const unsigned head = -copy.to % kRowBytes;
  const uint64_t whole_slices = shifted_bytes(head, copy.bytes) / kSliceBytes;
  // The threads of the first piece also take a byte each of what lies outside the whole slices.
  static_assert(kPieceSlices * kWarp >= kRowBytes + kSliceBytes + kVectorBytes);
  if (slice < kPieceSlices) {
    const unsigned edge = slice * kWarp + lane;
    const uint64_t at = edge < head ? edge : edge + whole_slices * kSliceBytes;
    if (at < copy.bytes) {
      hardware.store(copy.to + at, hardware.template load<uint8_t>(copy.from + at, false), false);
    }
  }
  if (slice < whole_slices) {
    const uint64_t first = head + uint64_t{slice} * kSliceBytes + uint64_t{lane} * kVectorBytes;
    ShiftedAccessor<Hardware> accessor(hardware);
    Vector rows[kSliceRows];
    load_rows(accessor, {0, kSliceBytes}, {copy.from + first, false}, rows);
    store_rows(accessor, {0, kSliceBytes}, {copy.to + first, false}, rows);
  }
}

/// One thread's part. `Hardware` is as for the Interpreter.
template <class Hardware>
COLLGPU_DEVICE void run_copies(const Copies& copies, Hardware hardware, unsigned thread) {
  const unsigned turn = hardware.block() / kPieceBlocks;
  const unsigned piece = turn % kStretches * copies.stretch_pieces() + turn / kStretches;
  const Copy& copy = copies.copy_with(piece);
  const unsigned block =
      (piece - copy.first_piece) * kPieceBlocks + hardware.block() % kPieceBlocks;
  copy_slice(copy, hardware, block * kCopyWarps + thread / kWarp, thread % kWarp);
}

} // namespace collgpu::kernels
