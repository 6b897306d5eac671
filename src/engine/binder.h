// Makes the memory that a plan touches reachable, and notes its addresses.
#pragma once

#include "engine/bindings.h"
#include "engine/fabric.h"
#include "engine/plan_cache.h"
#include "engine/set_up.h"

namespace collgpu::engine {

/// Which ranks expect to queue their kernel behind the default stream instead of draining it.
enum class Shortcut { none, first_rank, every_rank };

/// What a rank holds for the length of a call.
struct Holdings {
  Lease<Workspace> workspace;
  std::shared_ptr<device::Gpu> input_gpu;
  std::shared_ptr<device::Gpu> output_gpu;
  Lease<Process::Scratch> scratch; ///< Only if kernels can serve all the rank's data.
  Shortcut shortcut = Shortcut::none;
  bool drained = false;
  bool made_fabric = false;
  bool unmaps = false; ///< Peers' buffers are mapped for this call only.
};

/// Works on its communicator's latest check-ins. The bindings must already name the call.
class Binder {
public:
  Binder(Process& process, const Connections& connections, const Waiter& waiter,
         const std::optional<Fabric>& fabric, const std::vector<CheckIn>& check_ins,
         Bindings& bindings);

  /// Collective. False, on all the node's ranks, if the kernels cannot have what they need.
  bool for_kernels(const Recipe& recipe, hier::CallFacts facts, Holdings& held);
  void for_host(const Recipe& recipe, const hier::Shape& shape, Holdings& held);
  /// Undoes what was for this call only.
  void release(Holdings& held);

private:
  void map_buffers(const Recipe& recipe, Holdings& held);
  void attach_host_scratch(int ranks);
  void agree_on_stamp(const hier::Plan& plan, Holdings& held);

  Process& process_;
  const Connections& connections_;
  ControlBlock& control_;
  const Waiter& waiter_;
  const std::optional<Fabric>& fabric_;
  const std::vector<CheckIn>& check_ins_;
  Bindings& bindings_;
  std::vector<int> host_scratch_ids_; ///< Of the segments in `bindings_`.
};

} // namespace collgpu::engine
