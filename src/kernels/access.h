// How a thread loads and stores its vector of a move, whatever the operands' alignment.
#pragma once

#include "kernels/launch.h"

#include <cstring>
#include <type_traits>

namespace collgpu::kernels {

/// A thread's part of a move. Positions count from the start of the move.
struct Portion {
  unsigned first;
  unsigned end;
};

/// Where an operand has a portion's first byte.
struct Place {
  uint64_t address;
  bool scratch;
};

/// A load that has been started. Nothing waits for it until it is finished.
struct Loading {
  Vector low;
  Vector high;
};

COLLGPU_DEVICE uint32_t join_bytes(const uint32_t* bytes) {
  return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | bytes[3] << 24;
}

/// Takes a vector as one or more of `Access`, whose size divides every address and length.
template <class Hardware, class Access, bool Packets, bool Pairs> class Accessor {
public:
  static constexpr unsigned kRowsAtOnce = sizeof(Access) == 1 ? 1 : kCopyRows; // For the registers.

  COLLGPU_DEVICE Accessor(const LaunchHeader& header, Hardware hardware)
      : header_(header), hardware_(hardware) {}

  /// From one thread's first byte to the next thread's.
  [[nodiscard]] COLLGPU_DEVICE unsigned pitch() const {
    return interleaves() ? sizeof(Access) : sizeof(Vector);
  }

  COLLGPU_DEVICE void start_load(Portion portion, Place place, unsigned row, Loading& loading) {
    if (bytes_make_vector(portion, place)) {
      loading.low = hardware_.template load<Vector>(place.address, place.scratch);
      return;
    }
    if (sizeof(Access) == 1 && !Pairs && (Packets || interleaves()) &&
        portion.end - portion.first > (kVectorBytes - 1) * kByteStep) {
      loading.low = load_bytes(place);
      return;
    }
    Access parts[kParts] = {};
    for_parts(portion, row, [&](unsigned i, unsigned offset) {
      parts[i] = hardware_.template load<Access>(place.address + offset, place.scratch);
    });
    memcpy(&loading.low, parts, sizeof(Vector));
  }

  static COLLGPU_DEVICE Vector finish_load(Place, const Loading& loading) { return loading.low; }

  COLLGPU_DEVICE void store(Portion portion, Place place, unsigned row, Vector vector) {
    if (bytes_make_vector(portion, place)) {
      hardware_.store(place.address, vector, place.scratch);
      return;
    }
    Access parts[kParts];
    memcpy(parts, &vector, sizeof vector);
    for_parts(portion, row, [&](unsigned i, unsigned offset) {
      if (Pairs && kParts == 1 && header_.gaps != 0 && !place.scratch) {
        store_around_gaps(place.address + offset, vector);
      } else {
        hardware_.store(place.address + offset, parts[i], place.scratch);
      }
    });
  }

private:
  static constexpr unsigned kParts = sizeof(Vector) / sizeof(Access);
  static constexpr unsigned kByteStep = Packets ? 1 : kWarp;

  /// Narrow accesses coalesce only if neighbouring threads take neighbouring ones. That must not
  /// tear an element apart, and packets keep one layout whatever the alignment at either end.
  [[nodiscard]] COLLGPU_DEVICE bool interleaves() const {
    return !Packets && (kParts == 1 || sizeof(Access) >= header_.element_bytes);
  }

  /// Often it is only the length that needs bytes, and those are several times slower.
  static COLLGPU_DEVICE bool bytes_make_vector(Portion portion, Place place) {
    return Packets && !Pairs && sizeof(Access) == 1 && place.address % sizeof(Vector) == 0 &&
           portion.end - portion.first >= sizeof(Vector);
  }

  /// Calls `access(i, offset)` for each part of the thread's vector in `row` that exists.
  template <class Work>
  COLLGPU_DEVICE void for_parts(Portion portion, unsigned row, Work access) const {
    const unsigned step = interleaves() ? kWarp * sizeof(Access) : sizeof(Access);
    COLLGPU_UNROLL
    for (unsigned i = 0; i < kParts; ++i) {
      const unsigned offset = row * kRowBytes + i * step;
      if (Pairs && kParts > 1 && (header_.gaps >> (i * sizeof(Access)) & 1) != 0) {
        continue;
      }
      if ((row == 0 && i == 0) || offset < portion.end - portion.first) {
        access(i, offset);
      }
    }
  }

  /// All of a vector's. Loaded one by one if they exist, each would wait for the one before.
  COLLGPU_DEVICE Vector load_bytes(Place place) {
    uint32_t bytes[kVectorBytes];
    COLLGPU_UNROLL
    for (size_t i = 0; i < kVectorBytes; ++i) {
      bytes[i] = hardware_.template load<uint8_t>(place.address + i * kByteStep, !Packets);
    }
    return {{join_bytes(&bytes[0]), join_bytes(&bytes[4]), join_bytes(&bytes[8]),
             join_bytes(&bytes[12])}};
  }

  /// A gap follows a 16-bit value, or the index of a 64-bit one.
  COLLGPU_DEVICE void store_around_gaps(uint64_t address, Vector vector) {
    const uint32_t* word = vector.word;
    if (header_.element_bytes == sizeof(Vector)) {
      hardware_.store(address, uint64_t{word[1]} << 32 | word[0], false);
      hardware_.store(address + 8, word[2], false);
      return;
    }
    COLLGPU_UNROLL
    for (size_t at = 0; at < sizeof(Vector); at += 8) {
      hardware_.store(address + at, static_cast<uint16_t>(word[at / 4]), false);
      hardware_.store(address + at + 4, word[at / 4 + 1], false);
    }
  }

  const LaunchHeader& header_;
  Hardware hardware_;
};

/// Stores whole, aligned vectors, and cuts a source's from the two aligned ones that hold it. So it
/// may read up to 15 bytes on either side of a portion.
template <class Hardware> class Accessor<Hardware, Shifted, false, false> {
public:
  static constexpr unsigned kRowsAtOnce = kCopyRows;

  COLLGPU_DEVICE explicit Accessor(Hardware hardware) : hardware_(hardware) {}
  COLLGPU_DEVICE Accessor(const LaunchHeader&, Hardware hardware) : hardware_(hardware) {}

  static COLLGPU_DEVICE unsigned pitch() { return kVectorBytes; }

  COLLGPU_DEVICE void start_load(Portion portion, Place place, unsigned row, Loading& loading) {
    const uint64_t aligned = place.address / kVectorBytes * kVectorBytes + row * kRowBytes;
    loading = {};
    if (exists(portion, row)) {
      loading.low = hardware_.template load<Vector>(aligned, place.scratch);
    }
    if (exists(portion, row) && place.address % kVectorBytes != 0) {
      loading.high = hardware_.template load<Vector>(aligned + kVectorBytes, place.scratch);
    }
  }

  static COLLGPU_DEVICE Vector finish_load(Place place, const Loading& loading) {
    const unsigned shift = place.address % kVectorBytes;
    uint32_t words[8];
    memcpy(words, &loading, sizeof words);
    // Constant indices keep the words in registers.
    COLLGPU_UNROLL
    for (unsigned i = 0; i < 6; ++i) {
      words[i] = (shift & 8) != 0 ? words[i + 2] : words[i];
    }
    COLLGPU_UNROLL
    for (unsigned i = 0; i < 5; ++i) {
      words[i] = (shift & 4) != 0 ? words[i + 1] : words[i];
    }
    Vector vector;
    COLLGPU_UNROLL
    for (unsigned i = 0; i < 4; ++i) {
      vector.word[i] =
          static_cast<uint32_t>((uint64_t{words[i + 1]} << 32 | words[i]) >> shift % 4 * 8);
    }
    return vector;
  }

  COLLGPU_DEVICE void store(Portion portion, Place place, unsigned row, Vector vector) {
    if (exists(portion, row)) {
      hardware_.store(place.address + row * kRowBytes, vector, place.scratch);
    }
  }

private:
  static COLLGPU_DEVICE bool exists(Portion portion, unsigned row) {
    return row == 0 || row * kRowBytes < portion.end - portion.first;
  }

  Hardware hardware_;
};

template <class Hardware> using ShiftedAccessor = Accessor<Hardware, Shifted, false, false>;

/// What that may take after a `head`, if no load is to pass `reach`. It leaves a tail of less than
/// two vectors.
template <class Length> COLLGPU_DEVICE Length shifted_bytes(unsigned head, Length reach) {
  return reach < head + kVectorBytes ? 0 : ((reach - head) / kVectorBytes - 1) * kVectorBytes;
}

/// Takes a few bytes at the edge of a shifted move. It gives each a register of its own until the
/// load is finished, so that no source waits for the one before.
template <class Hardware> class EdgeAccessor {
public:
  COLLGPU_DEVICE explicit EdgeAccessor(Hardware hardware) : hardware_(hardware) {}

  COLLGPU_DEVICE void start_load(Portion portion, Place place, unsigned, Loading& loading) {
    COLLGPU_UNROLL
    for (unsigned i = 0; i < kEdgeBytes; ++i) {
      loading.low.word[i] = portion.first + i < portion.end
                                ? hardware_.template load<uint8_t>(place.address + i, place.scratch)
                                : 0;
    }
  }

  static COLLGPU_DEVICE Vector finish_load(Place, const Loading& loading) {
    return {{join_bytes(loading.low.word)}};
  }

  COLLGPU_DEVICE void store(Portion portion, Place place, unsigned, Vector vector) {
    COLLGPU_UNROLL
    for (unsigned i = 0; i < kEdgeBytes && portion.first + i < portion.end; ++i) {
      hardware_.store(place.address + i, static_cast<uint8_t>(vector.word[0] >> 8 * i),
                      place.scratch);
    }
  }

private:
  Hardware hardware_;
};

/// Starts all the loads before it looks at any.
template <unsigned Rows>
COLLGPU_DEVICE void load_rows(auto& accessor, Portion portion, Place source, Vector (&rows)[Rows]) {
  Loading loads[Rows];
  COLLGPU_UNROLL
  for (unsigned row = 0; row < Rows; ++row) {
    accessor.start_load(portion, source, row, loads[row]);
  }
  COLLGPU_UNROLL
  for (unsigned row = 0; row < Rows; ++row) {
    rows[row] = accessor.finish_load(source, loads[row]);
  }
}

template <unsigned Rows>
COLLGPU_DEVICE void store_rows(auto& accessor, Portion portion, Place destination,
                               const Vector (&rows)[Rows]) {
  COLLGPU_UNROLL
  for (unsigned row = 0; row < Rows; ++row) {
    accessor.store(portion, destination, row, rows[row]);
  }
}

} // namespace collgpu::kernels
