// Brings the engine up on a communicator, on all of its ranks or on none.
#pragma once

#include "engine/network.h"
#include "engine/process.h"

namespace collgpu::engine {

/// How a communicator's ranks reach each other on the host.
struct Connections {
  int rank = 0;
  std::unique_ptr<const hier::Hierarchy> hierarchy;
  hier::Forced algorithm;
  hier::Machine machine; ///< With the slowest network of any rank, so that all model alike.
  std::shared_ptr<ControlBlock> control;
  std::unique_ptr<Network> network; ///< Null on a single node.
};

/// Collective. Gives nothing if any rank fails, and the lowest such rank tells the user why.
/// `buffer` shows which GPU the rank uses, if it is on one.
std::optional<Connections> set_up(Process& process, Bootstrap& bootstrap, hier::Forced algorithm,
                                  const device::Pointer& buffer, const Waiter& waiter);

} // namespace collgpu::engine
