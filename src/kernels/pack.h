// Copies between data that a datatype spreads out and the same data side by side.
#pragma once

#include "kernels/launch.h"

namespace collgpu::kernels {

/// Contiguous bytes. A *position* counts the bytes of data that come before, in the type's order.
struct Run {
  uint64_t position;
  int64_t offset;
};

/// Every `bytes` of data, the offsets start again `stride` further on.
struct Repeat {
  uint64_t bytes;
  int64_t stride;
};

/// Repeats within repeats, from the outermost in. What is left is a list of runs.
struct Nest {
  static constexpr unsigned kDepth = 5;

  Repeat repeats[kDepth];
  unsigned depth;

  /// Gives the offset of the innermost repetition that holds `position`, and makes that relative.
  COLLGPU_INLINE int64_t enter(uint64_t& position) const {
    int64_t offset = 0;
    for (unsigned level = 0; level < depth; ++level) {
      const uint64_t turn = position < repeats[level].bytes ? 0 : position / repeats[level].bytes;
      offset += static_cast<int64_t>(turn) * repeats[level].stride;
      position -= turn * repeats[level].bytes;
    }
    return offset;
  }
};

constexpr unsigned kPackThreads = kMaxThreads;

/// A copy from or to one datatype's block.
struct Pack {
  Nest nest;
  uint64_t spread; ///< What the offsets count from.
  uint64_t packed; ///< Holds position `first`; with an `other` nest, position zero.
  Nest other;      ///< Of the packed side, if that has gaps after all.
  uint64_t first;
  uint64_t bytes;
  uint64_t runs; ///< In device memory. With none, the innermost repetition is contiguous.
  uint32_t run_count;
  uint8_t width; ///< Of an access. It divides every address and length.
  bool unpacks;
};

/// The pack kernel's argument. Its thread blocks are dealt to the packs in turn.
struct Packs {
  static constexpr unsigned kCapacity = 16;

  Ending ending;
  unsigned count;
  Pack packs[kCapacity];
};
static_assert(sizeof(Packs) <= 4096, "the most that a kernel's arguments may take");

template <class Access, class Hardware>
COLLGPU_DEVICE void pack_with(const Pack& pack, Hardware hardware, unsigned thread,
                              unsigned threads) {
  const auto field = [&](unsigned run, unsigned which) {
    return hardware.template load<uint64_t>(pack.runs + run * sizeof(Run) + which * 8, true);
  };
  for (uint64_t at = thread * sizeof(Access); at < pack.bytes; at += threads * sizeof(Access)) {
    uint64_t position = pack.first + at;
    uint64_t spread = pack.spread + pack.nest.enter(position);
    unsigned run = 0;
    for (unsigned left = pack.run_count; left > 1; left -= left / 2) {
      run += field(run + left / 2, 0) <= position ? left / 2 : 0;
    }
    spread += pack.run_count == 0 ? position : field(run, 1) + position - field(run, 0);
    uint64_t packed = pack.packed + at;
    if (pack.other.depth != 0) {
      position = pack.first + at;
      packed = pack.packed + pack.other.enter(position);
      packed += position;
    }
    hardware.store(pack.unpacks ? spread : packed,
                   hardware.template load<Access>(pack.unpacks ? packed : spread, pack.unpacks),
                   !pack.unpacks);
  }
}

/// One thread's part. `Hardware` is as for the Interpreter.
template <class Hardware>
COLLGPU_DEVICE void run_pack(const Pack& pack, Hardware hardware, unsigned thread,
                             unsigned threads) {
  switch (pack.width) {
  case sizeof(Vector):
    return pack_with<Vector>(pack, hardware, thread, threads);
  case sizeof(uint64_t):
    return pack_with<uint64_t>(pack, hardware, thread, threads);
  case sizeof(uint32_t):
    return pack_with<uint32_t>(pack, hardware, thread, threads);
  default:
    return pack_with<uint8_t>(pack, hardware, thread, threads);
  }
}

/// One thread block's part.
template <class Hardware>
COLLGPU_DEVICE void run_packs(const Packs& packs, Hardware hardware, unsigned blocks) {
  hardware.all_threads([&](unsigned thread) {
    run_pack(packs.packs[hardware.block() % packs.count], hardware,
             hardware.block() / packs.count * kPackThreads + thread,
             blocks / packs.count * kPackThreads);
    return true;
  });
  hardware.finish(packs.ending);
}

} // namespace collgpu::kernels
