// A plan is one rank's part in a collective, free of pointers so that it can be cached.
// The executor runs it, the cost model times it and the tests' checker proves it.
#pragma once

#include <algorithm>
#include <bit>
#include <compare>
#include <cstdint>
#include <span>
#include <vector>

namespace collgpu::hier {

constexpr uint64_t KiB = 1024;
constexpr uint64_t MiB = 1024 * KiB;

constexpr uint64_t divide_up(uint64_t value, uint64_t by) { return (value + by - 1) / by; }
constexpr uint64_t round_up(uint64_t value, uint64_t to) { return divide_up(value, to) * to; }

constexpr int floor_log2(int value) {
  return static_cast<int>(std::bit_width(unsigned(value))) - 1;
}

/// Messages are cut at multiples of this: a vector access, and the widest element.
constexpr uint64_t kGranule = 16;
/// Packet operands start at multiples of this: the bytes that a warp moves at once.
constexpr uint64_t kPacketGranule = 512;
/// Signals within a tile are numbered from 1 to kPhases - 1.
constexpr int kPhases = 64;
/// Channels of a plan that the host steps through, and of one that runs as a kernel.
constexpr int kMaxHostChannels = 16;
constexpr int kMaxKernelChannels = 512;
/// A step of a fused plan takes at most this many words of the launch, and one for each operand.
constexpr size_t kWordsPerStep = 3;
/// Up to this size, a fused plan leaves half the GPU's multiprocessors free.
constexpr uint64_t kShortCallBytes = 16 * MiB;
/// Below this size, a blocking call between separate GPUs maps no buffers.
constexpr uint64_t kMappedCallBytes = 256 * KiB;
/// In one wave between mapped buffers, a shorter piece is not worth its owner's launch.
constexpr uint64_t kWavePieceBytes = 128 * KiB;

/// A process that touches more than this of others' memory on its GPU slows down: on Hopper, to
/// half the speed at three times as much.
constexpr uint64_t kMappedReach = 4096 * MiB;
/// A wave that reads and writes no more than this may be launched before its sources are ready.
constexpr uint64_t kEarlyLaunchBytes = 128 * KiB;

enum class Buffer : uint8_t {
  input,
  output,
  device_scratch,
  packets,      ///< Device scratch with flags inside the data: a read waits for the write.
  host_scratch, ///< Shared within the node.
  flags,        ///< Names a peer of a signal or a wait.
};

constexpr bool in_message(Buffer buffer) { return buffer <= Buffer::output; }

/// What a rank's scratch holds, in bytes of data. Channels get equal shares.
constexpr uint64_t capacity(Buffer scratch) {
  switch (scratch) {
  case Buffer::device_scratch:
    return 43 * MiB;
  case Buffer::packets:
    return 4 * MiB;
  case Buffer::host_scratch:
    return 32 * MiB;
  default:
    return 0;
  }
}

constexpr uint64_t channel_share(Buffer scratch, int channels) {
  return capacity(scratch) / static_cast<uint64_t>(channels) / kPacketGranule * kPacketGranule;
}

/// A range of a tile's bytes.
struct Span {
  uint64_t start = 0;
  uint64_t length = 0;

  [[nodiscard]] uint64_t end() const { return start + length; }
  [[nodiscard]] Span overlap(Span other) const {
    const uint64_t first = std::max(start, other.start);
    return {first, std::max(first, std::min(end(), other.end())) - first};
  }
  /// The room that each of `parts` pieces needs.
  [[nodiscard]] uint64_t piece_pitch(int parts, uint64_t granule = kGranule) const {
    return round_up(divide_up(length, parts), granule);
  }
  /// Trailing pieces may be short or empty.
  [[nodiscard]] Span piece(int index, int parts, uint64_t granule = kGranule) const {
    const uint64_t pitch = piece_pitch(parts, granule);
    return overlap({start + pitch * index, pitch});
  }
};

/// Byte i of the tile is at `origin + i`: counted from the tile's start in a block of a user's
/// buffer, and from the start of the channel's share in scratch.
struct Operand {
  Buffer buffer;
  int owner; ///< Local rank, that is, position within the node.
  int64_t origin = 0;
  int block = 0; ///< See Shape.

  auto operator<=>(const Operand&) const = default;

  /// The scratch at `offset` holds `span`.
  static Operand holding(Span span, Buffer scratch, int owner, uint64_t offset) {
    return {scratch, owner, static_cast<int64_t>(offset - span.start)};
  }
};

/// Moves, sends and receives only start their work, so neighbouring ones form a *wave* that runs
/// concurrently. Every other step, and the end of a tile, first waits for the wave before it.
enum class Action : uint8_t {
  move,    ///< Reduce the sources from left to right, and store that in every destination.
  send,    ///< Send the source to `peer`, on another node.
  receive, ///< Receive the destination from `peer`.
  join,
  signal, ///< Tell the destinations that this rank has reached `phase`.
  wait,   ///< Wait until the sources have reached `phase`.
};

constexpr bool in_wave(Action action) { return action < Action::join; }

/// Where a step's span is cut short.
struct Limit {
  enum Kind : uint8_t {
    message, ///< At Tiling::bytes.
    block,   ///< At the end of `of`. So one plan serves blocks of any lengths.
    none,    ///< Nowhere: the span covers several slots of scratch, with their padding.
  } kind = message;
  Operand of{};
};

struct Step {
  Action action;
  uint8_t phase = 0;
  uint16_t sources = 0;
  uint16_t destinations = 0;
  int peer = 0; ///< Rank in the communicator.
  uint32_t first_operand = 0;
  Span span;
  Limit limit{};
};

/// The steps for one tile.
struct Program {
  std::vector<Step> steps;
  std::vector<Operand> operands;

  [[nodiscard]] std::span<const Operand> operands_of(const Step& step) const {
    return {operands.data() + step.first_operand, size_t{step.sources} + step.destinations};
  }
  [[nodiscard]] std::span<const Operand> sources(const Step& step) const {
    return operands_of(step).first(step.sources);
  }
  [[nodiscard]] std::span<const Operand> destinations(const Step& step) const {
    return operands_of(step).last(step.destinations);
  }
};

/// Every block is cut into tiles, dealt in turn to channels. A channel has its own scratch and
/// flags and never waits for another, so channels overlap each other's phases.
struct Tiling {
  uint64_t bytes = 0; ///< Of the longest block.
  uint64_t tile = 0;
  int channels = 1;

  [[nodiscard]] uint64_t tiles() const { return divide_up(bytes, tile); }
  [[nodiscard]] uint64_t rounds() const { return divide_up(tiles(), channels); }
  /// The bytes that a step moves in tile `number`. `bytes_of` gives the length of a block.
  template <class BytesOf>
  [[nodiscard]] uint64_t length_of(const Step& step, uint64_t number, BytesOf bytes_of) const {
    if (step.limit.kind == Limit::none) {
      return step.span.length;
    }
    const uint64_t end = step.limit.kind == Limit::block ? bytes_of(step.limit.of) : bytes;
    return step.span.overlap({0, end - std::min(end, number * tile)}).length;
  }
};

struct Plan {
  Tiling tiling;
  /// Channel c runs program c modulo their number: two trees, or several rings.
  std::vector<Program> programs;
  /// Runs as one kernel with a thread block per channel. Otherwise the host steps through it.
  bool fused = false;
  /// The local rank that writes this rank's output. The call lasts until that rank is done.
  int served_by = 0;

  [[nodiscard]] const Program& program(int channel) const {
    return programs[static_cast<size_t>(channel) % programs.size()];
  }
};

} // namespace collgpu::hier
