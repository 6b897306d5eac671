// Makes the memory that a plan touches reachable, and notes its addresses.
#pragma once

#include "engine/bindings.h"
#include "engine/check_in_desk.h"

namespace collgpu::engine {

/// Works on the desk's latest check-ins.
class Binder {
public:
  Binder(Process& process, const Connections& connections, const Waiter& waiter, PlanCache& plans,
         const CheckInDesk& desk);

  /// Collective over the node. Gives the recipe that the bindings are then for.
  std::shared_ptr<const Recipe> bind(const Call& call, const NodeCall& node, Holdings& held);
  [[nodiscard]] const Bindings& bindings() const { return bindings_; }
  /// Undoes what was for this call only.
  void release(Holdings& held);

private:
  /// Collective. False, on all the node's ranks, if the kernels cannot have what they need.
  bool for_kernels(const Recipe& recipe, hier::CallFacts facts, Holdings& held);
  void for_host(const Recipe& recipe, const NodeCall& node, Holdings& held);
  /// False if any of it cannot be. Copies work on such memory too, only slower.
  bool pin_for_copies(const Recipe& recipe, const NodeCall& node, const Holdings& held);
  void let_kernels_copy(device::Gpu& gpu, const Holdings& held);
  [[nodiscard]] bool is_short(const NodeCall& node) const {
    return node.shape.volume(connections_.hierarchy->ranks()) <= hier::kShortCallBytes;
  }
  /// Drains the default streams, unless the call is short and its kernels can queue behind them.
  void order_kernels(const Recipe& recipe, const NodeCall& node, Holdings& held);
  void map_buffers(const Recipe& recipe, Holdings& held);
  void attach_host_scratch(int ranks);
  void pin_host_scratch(device::Gpu& gpu, int rank);
  void agree_on_stamp(const hier::Plan& plan, Holdings& held);

  Process& process_;
  const Connections& connections_;
  ControlBlock& control_;
  const Waiter& waiter_;
  PlanCache& plans_;
  const CheckInDesk& desk_;
  const std::optional<Fabric>& fabric_;
  const std::vector<CheckIn>& check_ins_;
  Bindings bindings_;
  std::vector<int> host_scratch_ids_; ///< Of the segments in `bindings_`.
};

} // namespace collgpu::engine
