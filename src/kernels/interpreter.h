// What a thread block does with a launch. `Hardware` supplies threads and memory accesses: the
// GPU's in kernel.cu, and the CPU's in the tests' emulated device.
//
// A small call runs through this code once, on a cold GPU, so every instruction shows in its
// latency. Check the compiler's report for register spills after any change.
#pragma once

#include "kernels/access.h"

#include <cstddef>
#include <cstring>
#include <type_traits>

#define COLLGPU_LIKELY(CONDITION) (__builtin_expect(static_cast<long>(CONDITION), 1) != 0)

namespace collgpu::kernels {

/// Sources that a thread loads at once.
constexpr unsigned kBatch = 4;
using Batch = Vector[kBatch];

struct Fold {
  template <Operator Op, class T> static COLLGPU_INLINE Vector combine(Vector left, Vector right) {
    T a[sizeof(Vector) / sizeof(T)];
    T b[sizeof(Vector) / sizeof(T)];
    memcpy(a, &left, sizeof a);
    memcpy(b, &right, sizeof b);
    for (unsigned i = 0; i < sizeof(Vector) / sizeof(T); ++i) {
      a[i] = apply<Op>(a[i], b[i]);
    }
    memcpy(&left, a, sizeof a);
    return left;
  }

  /// Folds the sources from `first` on, as far as there are any, into the result of those before.
  template <Operator Op, class T>
  static COLLGPU_INLINE Vector run(Vector result, const Vector* batch, unsigned first,
                                   unsigned sources) {
    result = first == 0 ? batch[0] : combine<Op, T>(result, batch[0]);
    for (unsigned i = 1; i < kBatch; ++i) {
      if (first + i < sources) {
        result = combine<Op, T>(result, batch[i]);
      }
    }
    return result;
  }
};

/// `Access` picks the Accessor for users' buffers and plain scratch.
template <class Hardware, class Access, bool Packets, bool Pairs> class Interpreter {
public:
  COLLGPU_DEVICE Interpreter(const LaunchHeader& header, const Word* program, Hardware hardware)
      : header_(header), program_(program), hardware_(hardware), accessor_(header, hardware),
        stamp_(header.stamp), tile_start_(uint64_t{channel()} * header.tile) {}

  COLLGPU_DEVICE void run() {
    for (unsigned at = 0;;) {
      if (!hardware_.all_threads([&](unsigned thread) { return execute(at, thread); })) {
        break;
      }
      at += kInstructionWords + program_[at].shape.count * program_[at].shape.item_words;
      if (at == header_.words) {
        at = 0;
        stamp_ += kStampsPerRound;
        tile_start_ += uint64_t{header_.channels} * header_.tile;
        if (tile_start_ >= header_.bytes) {
          break;
        }
      }
    }
    hardware_.finish(header_.ending);
  }

private:
  /// A thread's part in one slice of a move.
  struct Share {
    unsigned operands; ///< Where they are in the program.
    unsigned sources;
    unsigned operand_count;
    unsigned row; ///< Position of the slice.
    Portion portion;
  };

  /// What the opcode tells about the sources or the destinations.
  enum class Known { message, scratch, nothing };

  static constexpr bool kShifts = std::is_same_v<Access, Shifted>;

  [[nodiscard]] COLLGPU_DEVICE unsigned channel() const {
    return header_.first_channel + hardware_.block() * header_.channel_step;
  }

  /// False, here and below, ends the kernel, as when the host has given up.
  COLLGPU_DEVICE bool execute(unsigned at, unsigned thread) {
    const auto shape = program_[at].shape;
    if (Packets || shape.opcode < Opcode::signal) {
      if constexpr (kShifts) {
        run_edges(at, thread);
      }
      return run_moves(at, thread);
    }
    if (shape.opcode == Opcode::gate) {
      return thread != 0 || pass_gate();
    }
    if (thread >= shape.count) {
      return true;
    }
    const uint32_t value = stamp_ + program_[at + 1].size.length;
    const uint64_t flag = program_[at + kInstructionWords + thread].value + channel() * kFlagBytes;
    if (shape.opcode == Opcode::signal) {
      hardware_.release(flag, value);
      return true;
    }
    return spin([&] { return hardware_.acquire(flag) >= value; });
  }

  /// The kernel alone decides, so it ends soon even if the host is stuck behind it.
  COLLGPU_DEVICE bool pass_gate() {
    constexpr unsigned kPolls = 48; // Each is a read across PCIe, of about a microsecond.
    const uint64_t doorbell = header_.ending.doorbell;
    Gate gate = Gate::closed;
    COLLGPU_LOOP
    for (unsigned polls = 0; polls < kPolls && gate == Gate::closed; ++polls) {
      hardware_.pause();
      gate = static_cast<Gate>(hardware_.acquire(doorbell + offsetof(Doorbell, gate)));
    }
    if (gate != Gate::open) {
      hardware_.release(doorbell + offsetof(Doorbell, turned_back), 1);
    }
    return gate == Gate::open;
  }

  template <class Condition> COLLGPU_DEVICE bool spin(Condition is_met) {
    COLLGPU_LOOP
    for (unsigned polls = 1; !is_met(); ++polls) {
      hardware_.pause();
      if (polls % Hardware::kPollsPerLookAtHost == 0 &&
          hardware_.acquire(header_.ending.doorbell + offsetof(Doorbell, give_up)) != 0) {
        return false;
      }
    }
    return true;
  }

  /// Deals the slices of all the moves to the warps, so that every peer is written to at once.
  COLLGPU_DEVICE bool run_moves(unsigned at, unsigned thread) {
    const auto shape = program_[at].shape;
    const auto size = program_[at + 1].size;
    COLLGPU_LOOP
    for (unsigned turn = thread / kWarp;; turn += hardware_.threads() / kWarp) {
      const auto slice = static_cast<unsigned>(uint64_t{2U} * turn * size.reciprocal >> 32);
      const unsigned row = slice * (Packets ? kRowBytes : slice_bytes(shape.opcode));
      if (row >= size.length) {
        return true;
      }
      const unsigned move =
          at + kInstructionWords + (turn - slice * shape.count) * shape.item_words;
      const unsigned first = row + thread % kWarp * accessor_.pitch();
      const Portion body = body_of(move, shape.sources, size.length);
      const Share share{
          move + 1, shape.sources, shape.item_words - 1U, row, {body.first + first, body.end}};
      if (share.portion.first < body.end && !run_move(shape.opcode, share)) {
        return false;
      }
    }
  }

  /// Of a move in this tile, which has `length` if the message goes on that far.
  [[nodiscard]] COLLGPU_DEVICE unsigned end_of(unsigned move, unsigned length) const {
    const auto left = static_cast<int64_t>(program_[move].value - tile_start_);
    return left < length ? static_cast<unsigned>(left < 0 ? 0 : left) : length;
  }

  /// What the accessor takes of a move. With shifted accesses, that leaves a head before the first
  /// aligned vector, and a tail from which no load may reach past the message's end.
  [[nodiscard]] COLLGPU_DEVICE Portion body_of(unsigned move, unsigned sources,
                                               unsigned length) const {
    if constexpr (kShifts) {
      const unsigned head = -program_[move + 1 + sources].value % kVectorBytes;
      return {head, head + shifted_bytes(head, end_of(move, length + kVectorBytes))};
    }
    return {0, end_of(move, length)};
  }

  /// The heads and tails. They go to the last warps, which have the fewest slices.
  COLLGPU_DEVICE void run_edges(unsigned at, unsigned thread) {
    // A head is shorter than one vector, and a tail than two.
    constexpr unsigned kThreadsEach = 3 * kVectorBytes / kEdgeBytes;
    const auto shape = program_[at].shape;
    const unsigned length = program_[at + 1].size.length;
    EdgeAccessor accessor(hardware_);
    COLLGPU_LOOP
    for (unsigned turn = hardware_.threads() - 1 - thread; turn < kThreadsEach * shape.count;
         turn += hardware_.threads()) {
      const unsigned move = at + kInstructionWords + turn / kThreadsEach * shape.item_words;
      const Portion body = body_of(move, shape.sources, length);
      const unsigned end = end_of(move, length);
      const unsigned offset = turn % kThreadsEach * kEdgeBytes;
      const Portion edge = offset < kVectorBytes
                               ? Portion{offset, body.first < end ? body.first : end}
                               : Portion{body.end + offset - kVectorBytes, end};
      if (edge.first < edge.end) {
        reduce<Known::nothing, Known::nothing>(
            accessor, {move + 1, shape.sources, shape.item_words - 1U, 0, edge});
      }
    }
  }

  COLLGPU_DEVICE bool run_move(Opcode opcode, const Share& share) {
    constexpr Known kGathered = Packets ? Known::scratch : Known::message;
    if (!kShifts && opcode == Opcode::gather) {
      return reduce<kGathered, Known::message>(accessor_, share);
    }
    if (opcode >= Opcode::gather) {
      return reduce<Known::nothing, Known::nothing>(accessor_, share);
    }
    if constexpr (Packets) {
      Loading source;
      accessor_.start_load(share.portion, locate<Known::message>(share, 0), 0, source);
      store_all<Known::scratch>(accessor_, share, source.low);
    } else {
      copy(share);
    }
    return true;
  }

  /// In a kernel with packets, scratch means packets.
  template <Known Kind = Known::nothing>
  [[nodiscard]] COLLGPU_DEVICE Place locate(const Share& share, unsigned operand) const {
    const uint64_t word = program_[share.operands + operand].value;
    const bool scratch = Kind == Known::nothing ? word >= kInScratch : Kind == Known::scratch;
    const unsigned in_share = channel() * header_.scratch_stride + (Packets ? share.row : 0);
    const unsigned first = share.portion.first;
    return {word + (scratch ? in_share + first - kInScratch : tile_start_ + first), scratch};
  }

  COLLGPU_DEVICE void copy(Share share) {
    constexpr unsigned kRows = decltype(accessor_)::kRowsAtOnce;
    Portion& portion = share.portion;
    COLLGPU_LOOP
    for (unsigned done = 0; done < kCopyRows && portion.first < portion.end; done += kRows) {
      Vector rows[kRows];
      load_rows(accessor_, portion, locate(share, 0), rows);
      COLLGPU_LOOP
      for (unsigned i = 1; i < share.operand_count; ++i) {
        store_rows(accessor_, portion, locate(share, i), rows);
      }
      portion.first += kRows * kRowBytes;
    }
  }

  /// Memory sets the pace, so the operator is picked at run time and one kernel serves them all.
  template <Known Sources, Known Destinations>
  COLLGPU_DEVICE bool reduce(auto& accessor, const Share& share) {
    Vector result = {};
    unsigned first = 0;
    COLLGPU_LOOP
    do {
      Batch batch;
      if (!spin([&] { return load_batch<Sources>(accessor, share, first, batch); })) {
        return false;
      }
      if constexpr (Pairs) {
        result = dispatch_pairs<Fold>(header_.reduction, result, &batch[0], first, share.sources);
      } else if (COLLGPU_LIKELY(header_.real_sum_bytes == sizeof(float))) {
        result = Fold::run<Operator::sum, float>(result, batch, first, share.sources);
      } else if (COLLGPU_LIKELY(header_.real_sum_bytes == sizeof(double))) {
        result = Fold::run<Operator::sum, double>(result, batch, first, share.sources);
      } else { // The usual sums come first because this is a search, and far away in the code.
        result = dispatch<Fold>(header_.reduction, result, &batch[0], first, share.sources);
      }
      first += kBatch;
    } while (first < share.sources);
    store_all<Destinations>(accessor, share, result);
    return true;
  }

  /// Every 4 bytes of a packet's data travel with a 4-byte stamp, since no store wider than 8 bytes
  /// is atomic on every link. So a thread's vector makes two packets, which lie a row apart.
  template <Known Destinations>
  COLLGPU_DEVICE void store_all(auto& accessor, const Share& share, Vector data) {
    unsigned operand = share.sources;
    COLLGPU_LOOP
    do {
      const Place place = locate<Destinations>(share, operand);
      if (Packets && place.scratch) {
        hardware_.store_packet(place.address, {data.word[0], stamp_, data.word[1], stamp_});
        hardware_.store_packet(place.address + kRowBytes,
                               {data.word[2], stamp_, data.word[3], stamp_});
      } else {
        accessor.store(share.portion, place, 0, data);
      }
    } while (++operand < share.operand_count);
  }

  /// Starts all the loads before it looks at any. False if a packet has not arrived yet.
  template <Known Sources>
  COLLGPU_DEVICE bool load_batch(auto& accessor, const Share& share, unsigned first, Batch& batch) {
    Loading loads[kBatch]; // Zeroing the high halves would make each load wait for the one before.
    bool is_packet[kBatch] = {};
    COLLGPU_UNROLL
    for (unsigned i = 0; i < kBatch; ++i) {
      loads[i].low = {};
      if (i == 0 || first + i < share.sources) {
        const Place place = locate<Sources>(share, first + i);
        is_packet[i] = Packets && place.scratch;
        if (is_packet[i]) {
          loads[i].low = hardware_.load_packet(place.address);
          loads[i].high = hardware_.load_packet(place.address + kRowBytes);
        } else {
          accessor.start_load(share.portion, place, 0, loads[i]);
        }
      }
    }
    uint32_t stale = 0;
    COLLGPU_UNROLL
    for (unsigned i = 0; i < kBatch; ++i) {
      const auto& [low, high] = loads[i];
      batch[i] = low;
      if (is_packet[i]) {
        stale |= (low.word[1] ^ stamp_) | (low.word[3] ^ stamp_) | (high.word[1] ^ stamp_) |
                 (high.word[3] ^ stamp_);
        batch[i] = {low.word[0], low.word[2], high.word[0], high.word[2]};
      } else if (i == 0 || first + i < share.sources) {
        batch[i] = accessor.finish_load(locate<Sources>(share, first + i), loads[i]);
      }
    }
    return stale == 0;
  }

  const LaunchHeader& header_;
  const Word* program_;
  Hardware hardware_;
  Accessor<Hardware, Access, Packets, Pairs> accessor_;
  uint32_t stamp_;
  uint64_t tile_start_;
};

} // namespace collgpu::kernels
