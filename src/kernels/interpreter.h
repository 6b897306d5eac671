// What a thread block does with a launch. `Hardware` supplies threads and memory accesses: the
// GPU's in kernel.cu, and the CPU's in the tests' emulated device.
//
// A small call runs through this code once, on a cold GPU, so every instruction shows in its
// latency. Check the compiler's report for register spills after any change.
#pragma once

#include "kernels/launch.h"

#include <cstddef>
#include <cstring>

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

/// `Access` is the type of each load and store in a user's buffer or in plain scratch.
template <class Hardware, class Access, bool Packets, bool Pairs> class Interpreter {
public:
  COLLGPU_DEVICE Interpreter(const LaunchHeader& header, const Word* program, Hardware hardware)
      : header_(header), program_(program), hardware_(hardware), stamp_(header.stamp),
        tile_start_(uint64_t{channel()} * header.tile) {}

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
  /// A thread's part in one slice of a move. Positions count from the start of the move.
  struct Share {
    unsigned operands; ///< Where they are in the program.
    unsigned sources;
    unsigned operand_count;
    unsigned row;   ///< Position of the slice.
    unsigned first; ///< Position of the thread's first access.
    unsigned end;
  };

  struct Place {
    uint64_t address;
    bool scratch; ///< Which, in a kernel with packets, means packets.
  };

  /// What the opcode tells about the sources or the destinations.
  enum class Known { message, scratch, nothing };

  static constexpr unsigned kAccesses = sizeof(Vector) / sizeof(Access);

  [[nodiscard]] COLLGPU_DEVICE unsigned channel() const {
    return header_.first_channel + hardware_.block() * header_.channel_step;
  }

  /// False, here and below, means that the host has given up.
  COLLGPU_DEVICE bool execute(unsigned at, unsigned thread) {
    const auto shape = program_[at].shape;
    if (Packets || shape.opcode < Opcode::signal) {
      return run_moves(at, thread);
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
      const auto left = static_cast<int64_t>(program_[move].value - tile_start_);
      const unsigned first =
          row + thread % kWarp * (interleaved() ? sizeof(Access) : sizeof(Vector));
      if (first >= size.length || first >= left) {
        continue;
      }
      const unsigned end = left < size.length ? static_cast<unsigned>(left) : size.length;
      const Share share{move + 1, shape.sources, shape.item_words - 1U, row, first, end};
      if (!run_move(shape.opcode, share)) {
        return false;
      }
    }
  }

  COLLGPU_DEVICE bool run_move(Opcode opcode, const Share& share) {
    if (opcode == Opcode::gather) {
      return reduce < Packets ? Known::scratch : Known::message, Known::message > (share);
    }
    if (opcode == Opcode::reduce) {
      return reduce<Known::nothing, Known::nothing>(share);
    }
    if constexpr (Packets) {
      store_all<Known::scratch>(share, load(share, locate<Known::message>(share, 0)));
    } else {
      copy(share);
    }
    return true;
  }

  /// Narrow accesses coalesce only if neighbouring threads take neighbouring ones. That must not
  /// tear an element apart, and packets keep one layout whatever the alignment at either end.
  [[nodiscard]] COLLGPU_DEVICE bool interleaved() const {
    return !Packets &&
           (kAccesses == 1 || (sizeof(Access) >= header_.element_bytes && !mostly_vectors()));
  }

  /// Bytes are several times slower than vectors, so they are kept for the last, partial one.
  [[nodiscard]] COLLGPU_DEVICE bool mostly_vectors() const {
    return sizeof(Access) == 1 && header_.addresses_are_aligned;
  }
  [[nodiscard]] COLLGPU_DEVICE bool is_whole_vector(const Share& share) const {
    return mostly_vectors() && share.end - share.first >= sizeof(Vector);
  }

  template <Known Kind = Known::nothing>
  [[nodiscard]] COLLGPU_DEVICE Place locate(const Share& share, unsigned operand) const {
    const uint64_t word = program_[share.operands + operand].value;
    const bool scratch = Kind == Known::nothing ? word >= kInScratch : Kind == Known::scratch;
    const unsigned in_share = channel() * header_.scratch_stride + (Packets ? share.row : 0);
    return {word + (scratch ? in_share + share.first - kInScratch : tile_start_ + share.first),
            scratch};
  }

  /// Calls `access(i, offset)` for each part of the thread's vector in `row` that exists.
  template <class Work>
  COLLGPU_DEVICE void for_accesses(const Share& share, unsigned row, Work access) const {
    const unsigned step = interleaved() ? kWarp * sizeof(Access) : sizeof(Access);
    COLLGPU_UNROLL
    for (unsigned i = 0; i < kAccesses; ++i) {
      const unsigned offset = row * kRowBytes + i * step;
      if (Pairs && kAccesses > 1 && (header_.gaps >> (i * sizeof(Access)) & 1) != 0) {
        continue;
      }
      if ((row == 0 && i == 0) || offset < share.end - share.first) {
        access(i, offset);
      }
    }
  }

  COLLGPU_DEVICE Vector load(const Share& share, Place place, unsigned row = 0) {
    if (is_whole_vector(share)) {
      return hardware_.template load<Vector>(place.address, !Packets && place.scratch);
    }
    Access parts[kAccesses] = {};
    for_accesses(share, row, [&](unsigned i, unsigned offset) {
      parts[i] = hardware_.template load<Access>(place.address + offset, !Packets && place.scratch);
    });
    Vector vector;
    memcpy(&vector, parts, sizeof vector);
    return vector;
  }

  COLLGPU_DEVICE void store(const Share& share, Place place, Vector vector, unsigned row = 0) {
    if (is_whole_vector(share)) {
      hardware_.store(place.address, vector, !Packets && place.scratch);
      return;
    }
    Access parts[kAccesses];
    memcpy(parts, &vector, sizeof vector);
    for_accesses(share, row, [&](unsigned i, unsigned offset) {
      hardware_.store(place.address + offset, parts[i], !Packets && place.scratch);
    });
  }

  COLLGPU_DEVICE void copy(Share share) {
    constexpr unsigned kRows = sizeof(Access) == 1 ? 1 : kCopyRows; // Bytes take many registers.
    COLLGPU_LOOP
    for (unsigned done = 0; done < kCopyRows && share.first < share.end; done += kRows) {
      Vector rows[kRows];
      const Place source = locate(share, 0);
      COLLGPU_UNROLL
      for (unsigned row = 0; row < kRows; ++row) {
        rows[row] = load(share, source, row);
      }
      COLLGPU_LOOP
      for (unsigned i = 1; i < share.operand_count; ++i) {
        const Place destination = locate(share, i);
        COLLGPU_UNROLL
        for (unsigned row = 0; row < kRows; ++row) {
          store(share, destination, rows[row], row);
        }
      }
      share.first += kRows * kRowBytes;
    }
  }

  /// Memory sets the pace, so the operator is picked at run time and one kernel serves them all.
  template <Known Sources, Known Destinations> COLLGPU_DEVICE bool reduce(const Share& share) {
    Vector result = {};
    unsigned first = 0;
    COLLGPU_LOOP
    do {
      Batch batch;
      if (!spin([&] { return load_batch<Sources>(share, first, batch); })) {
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
    store_all<Destinations>(share, result);
    return true;
  }

  /// Every 4 bytes of a packet's data travel with a 4-byte stamp, since no store wider than 8 bytes
  /// is atomic on every link. So a thread's vector makes two packets, which lie a row apart.
  template <Known Destinations> COLLGPU_DEVICE void store_all(const Share& share, Vector data) {
    unsigned operand = share.sources;
    COLLGPU_LOOP
    do {
      const Place place = locate<Destinations>(share, operand);
      if (Packets && place.scratch) {
        hardware_.store_packet(place.address, {data.word[0], stamp_, data.word[1], stamp_});
        hardware_.store_packet(place.address + kRowBytes,
                               {data.word[2], stamp_, data.word[3], stamp_});
      } else {
        store(share, place, data);
      }
    } while (++operand < share.operand_count);
  }

  /// Starts all the loads before it looks at any. False if a packet has not arrived yet.
  template <Known Sources>
  COLLGPU_DEVICE bool load_batch(const Share& share, unsigned first, Batch& batch) {
    Batch second_half; // Zeroing it would make each load wait for the one before.
    bool is_packet[kBatch] = {};
    COLLGPU_UNROLL
    for (unsigned i = 0; i < kBatch; ++i) {
      batch[i] = {};
      if (i == 0 || first + i < share.sources) {
        const Place place = locate<Sources>(share, first + i);
        is_packet[i] = Packets && place.scratch;
        if (is_packet[i]) {
          batch[i] = hardware_.load_packet(place.address);
          second_half[i] = hardware_.load_packet(place.address + kRowBytes);
        } else {
          batch[i] = load(share, place);
        }
      }
    }
    uint32_t stale = 0;
    COLLGPU_UNROLL
    for (unsigned i = 0; i < kBatch; ++i) {
      if (is_packet[i]) {
        const Vector low = batch[i];
        const Vector high = second_half[i];
        stale |= (low.word[1] ^ stamp_) | (low.word[3] ^ stamp_) | (high.word[1] ^ stamp_) |
                 (high.word[3] ^ stamp_);
        batch[i] = {low.word[0], low.word[2], high.word[0], high.word[2]};
      }
    }
    return stale == 0;
  }

  const LaunchHeader& header_;
  const Word* program_;
  Hardware hardware_;
  uint32_t stamp_;
  uint64_t tile_start_;
};

} // namespace collgpu::kernels
