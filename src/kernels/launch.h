// The argument of our kernels: a short program that every thread block runs on its tiles.
#pragma once

#include "kernels/reduction.h"

namespace collgpu::kernels {

constexpr unsigned kWarp = 32;
constexpr unsigned kMaxThreads = 512;
constexpr unsigned kBlocksPerMultiprocessor = 2;
constexpr unsigned kVectorBytes = 16;
/// What a warp moves with one vector per thread. As packets it takes twice the room.
constexpr unsigned kRowBytes = kWarp * kVectorBytes;
/// A tile's signals and packets are stamped with values from a range this long.
constexpr unsigned kStampsPerRound = 64;
/// A channel has a 4-byte flag for each rank of the node.
constexpr unsigned kMaxNodeRanks = 128;
constexpr unsigned kFlagBytes = kMaxNodeRanks * sizeof(uint32_t);

/// An operand is its address in the first tile. It moves on with the tile or, if this is added to
/// it, lies in scratch and moves on with the block.
constexpr uint64_t kInScratch = uint64_t{1} << 63;

/// `reduce` can run any move. The opcodes before it are shorter ways to run the usual ones.
enum class Opcode : uint16_t {
  copy,   ///< One source, and no packets.
  push,   ///< One source in the message, to packets.
  gather, ///< From packets or, in a launch without any, from the message; to the message.
  reduce,
  signal,
  wait,
  gate, ///< Waits a short while for the host to open it. Otherwise the kernel ends there.
};

/// A program is a series of instructions, each two words and then `count` items. The items of a
/// signal or a wait are flags. The others are moves that run side by side: an *extent* (the bytes
/// from the move's start in the first tile to the message's end), sources and destinations.
union Word {
  uint64_t value;
  struct {
    Opcode opcode;
    uint16_t count;
    uint16_t sources;
    uint16_t item_words;
  } shape;
  struct {
    uint32_t length;     ///< Of each move within a whole tile; for flags, the phase.
    uint32_t reciprocal; ///< Of `count`: see reciprocal_of.
  } size;
};
constexpr unsigned kInstructionWords = 2;

/// (2 n * reciprocal_of(count)) >> 32 is n / count, for every n that a tile can give.
COLLGPU_INLINE constexpr uint32_t reciprocal_of(uint32_t count) { return (1U << 31) / count + 1; }

/// The bytes of a move that one warp takes at a time.
constexpr unsigned kCopyRows = 4;
COLLGPU_INLINE constexpr unsigned slice_bytes(Opcode opcode) {
  return opcode == Opcode::copy ? kCopyRows * kRowBytes : kRowBytes;
}

enum class Gate : uint32_t { closed, open, barred };

/// The host's side of a launch, in pinned memory.
struct Doorbell {
  alignas(64) uint32_t done;    ///< The last block to finish writes the ticket here.
  uint32_t turned_back;         ///< Set by a kernel that has not passed its gate.
  alignas(64) uint32_t give_up; ///< Set by the host to end every wait.
  Gate gate;
};

/// How a kernel tells the host that it is done.
struct Ending {
  uint64_t doorbell;
  /// Of finished blocks, in device memory. Zero between launches. One block needs none.
  uint64_t counter;
  uint32_t ticket;
  /// The results are in this GPU's own memory, where its L2 cache shows them to every reader. That
  /// saves a fence at system scope, which takes most of a microsecond.
  bool results_are_local;
};

struct LaunchHeader {
  uint64_t bytes;
  Ending ending;
  uint32_t tile;
  uint32_t scratch_stride; ///< Between the channels' shares.
  uint32_t stamp;          ///< Of the first round; above everything in the flags and packets.
  /// Block b is channel `first_channel + b * channel_step`. Other launches have the others.
  uint16_t first_channel;
  uint16_t channel_step;
  uint16_t channels;
  uint16_t words;
  uint8_t reduction; ///< See code_of.
  uint8_t element_bytes;
  uint8_t real_sum_bytes; ///< Of the element, if the reduction is a sum of floats or doubles.
  uint16_t gaps;          ///< A bit for each byte of a vector that is padding.
};

/// Arguments are copied at every launch, so the driver is given only the words in use.
struct Launch {
  static constexpr unsigned kCapacity = 496;

  LaunchHeader header;
  Word program[kCapacity];
};

/// The kernels differ in their accesses (see access.h), in whether they know packets, and in
/// whether they reduce numbers or pairs. A launch takes the first that suits it.
///
/// X(name, type of an access, packets, pairs)
#define COLLGPU_KERNELS(X)                                                                         \
  X(collgpu_plain_16, Vector, false, false)                                                        \
  X(collgpu_plain_8, uint64_t, false, false)                                                       \
  X(collgpu_plain_4, uint32_t, false, false)                                                       \
  X(collgpu_plain_shifted, Shifted, false, false)                                                  \
  X(collgpu_plain_1, uint8_t, false, false)                                                        \
  X(collgpu_packets_16, Vector, true, false)                                                       \
  X(collgpu_packets_8, uint64_t, true, false)                                                      \
  X(collgpu_packets_4, uint32_t, true, false)                                                      \
  X(collgpu_packets_1, uint8_t, true, false)                                                       \
  X(collgpu_plain_pairs_16, Vector, false, true)                                                   \
  X(collgpu_plain_pairs_4, uint32_t, false, true)                                                  \
  X(collgpu_plain_pairs_1, uint8_t, false, true)                                                   \
  X(collgpu_packets_pairs_16, Vector, true, true)                                                  \
  X(collgpu_packets_pairs_4, uint32_t, true, true)                                                 \
  X(collgpu_packets_pairs_1, uint8_t, true, true)

struct Vector {
  uint32_t word[4];
};

/// Vectors from sources of any alignment. The destinations of a move must be aligned alike.
struct Shifted {};
/// What a thread takes of the rest, before and after those. No element may be wider.
constexpr unsigned kEdgeBytes = 4;

} // namespace collgpu::kernels
