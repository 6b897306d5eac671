// The work on default streams that a call must see.
#pragma once

#include "device/mark.h"
#include "engine/call.h"
#include "engine/wait.h"

namespace collgpu::engine {

/// Call it on the application's thread. It also ties memory that has no context of its own to the
/// one that this thread would use, since other threads may go on with the call.
std::vector<device::Mark> mark_default_streams(Call& call, device::Gpus& gpus);

void wait_for(std::span<const device::Mark> marks, const Waiter& waiter);

} // namespace collgpu::engine
