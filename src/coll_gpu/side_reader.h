// Finds where the data of one of a call's buffers are.
#pragma once

#include "coll_gpu/glue/glue.h"
#include "engine/call.h"

namespace collgpu::component {

/// A datatype's layout takes time to work out, which a call that is only passed on need not spend.
enum class Detail { memory_kinds, layouts };

/// Fills in an empty `side`. Counts without displacements lie one after another.
void read_side(const collgpu_buffer& buffer, int blocks, Detail detail, engine::Side& side);

/// One block of a buffer, as a buffer with one count and one type.
collgpu_buffer block_of(const collgpu_buffer& buffer, int index);

} // namespace collgpu::component
