// The allocations that a process offers to its node, in shared memory.
#pragma once

#include "device/driver.h"

#include <array>
#include <atomic>
#include <cstdint>

namespace collgpu::engine {

/// A mapping must not outlive its allocation. So importers count themselves here, and before the
/// owner frees, it withdraws the entry, rings its peers' bells and waits for the count to fall.
struct ExportTable {
  static constexpr unsigned kEntries = 256;

  struct Entry {
    std::atomic<uint64_t> serial; ///< New for every export; zero once withdrawn.
    std::atomic<uint32_t> importers;
    uint64_t size;
    CUipcMemHandle handle;
  };

  /// Wakes the table's owner, to close its mappings of withdrawn entries.
  void ring();
  /// Returns when the bell no longer reads `seen`.
  void sleep(uint32_t seen);

  std::atomic<uint32_t> bell;
  std::array<Entry, kEntries> entries;
};

/// A place in an exported allocation, in one word.
struct Exported {
  uint64_t offset : 48 = 0;
  uint64_t entry : 14 = 0;
  uint64_t offered_before : 1 = 0;
  uint64_t valid : 1 = 0;
};

} // namespace collgpu::engine
