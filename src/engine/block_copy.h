// Copies to and from users' blocks that must leave gaps alone.
#pragma once

#include "device/packer.h"
#include "engine/call.h"

namespace collgpu::engine {

enum class Direction { from_block, to_block };

/// Starts a copy between a range of a block's positions and the contiguous memory at `packed`.
/// `queue` may be null if both are on the host, and then the copy is complete on return.
void copy_block(const Block& block, hier::Span range, uint64_t packed, Direction direction,
                device::Queue* queue, device::Packer& packer);

/// The same for arrays of a type with padding, which is at the same places on both sides.
void copy_around_gaps(kernels::Type type, uint64_t to, uint64_t from, uint64_t bytes,
                      device::Queue* queue);

} // namespace collgpu::engine
