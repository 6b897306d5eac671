// The last resort: device buffers are copied to the host, around a call that takes only host
// memory.
#pragma once

#include "engine/block_copy.h"
#include "engine/pages.h"
#include "engine/process.h"

namespace collgpu::engine {

/// Host memory in the shape of a user's buffer, so that the same datatypes and displacements apply.
/// Only the bytes of the data are read or written, never the gaps between them.
class StandIn {
public:
  /// Keeps the buffer's alignment, which a user's operator may rely on.
  explicit StandIn(const Side& side);

  [[nodiscard]] void* in_place_of(const void* address) const {
    return device::as_pointer(device::as_address(address) + shift_);
  }
  /// `side` must lie within the one that this stands in for.
  void copy(const Side& side, Direction direction, Process& process, const Waiter& waiter) const;

private:
  void map_clusters(const Side& side);

  std::list<Pages> pages_;
  uint64_t shift_ = 0;
};

} // namespace collgpu::engine
