// A call's first stage: a rank takes what it needs, and meets the others of its node.
#pragma once

#include "engine/check_in.h"
#include "engine/crowding.h"
#include "engine/holdings.h"
#include "engine/plan_cache.h"
#include "engine/set_up.h"
#include "engine/sharing.h"

namespace collgpu::engine {

/// It also makes the fabric, the first time that all the node's ranks can use kernels.
class CheckInDesk {
public:
  CheckInDesk(Process& process, const Connections& connections, const Waiter& waiter,
              PlanCache& plans, const Narration& narration)
      : process_(process), connections_(connections), control_(*connections.control),
        waiter_(waiter), plans_(plans), narration_(narration) {}

  /// Collective over the node. Fills in `held`.
  NodeCall check_in(const Call& call, Holdings& held);

  /// The latest, by local rank.
  [[nodiscard]] const std::vector<CheckIn>& check_ins() const { return check_ins_; }
  [[nodiscard]] const std::optional<Fabric>& fabric() const { return fabric_; }
  [[nodiscard]] const Sharing& sharing() const { return sharing_; }
  /// False once the fabric has shown that they fail.
  [[nodiscard]] bool trusts_kernels() const { return !fabric_ || fabric_->usable(); }
  Crowding& crowding() { return crowding_; }

private:
  void acquire(const Call& call, Holdings& held);
  [[nodiscard]] bool may_detour(const hier::Shape& shape) const;
  [[nodiscard]] Shortcut shortcut_for(const Call& call) const;
  [[nodiscard]] bool gains_from_mapping(uint64_t bytes) const;
  void offer_buffers(const Call& call, const Holdings& held, CheckIn& mine) const;
  /// Whether the default streams must be idle before the rank checks in.
  [[nodiscard]] bool must_drain(const CheckIn& mine, const Holdings& held) const;
  NodeCall exchange(const Call& call, Holdings& held);
  /// True if that has changed what the ranks can offer.
  bool update_fabric(const NodeCall& node, const Holdings& held);
  [[nodiscard]] bool fabric_is_current() const;

  Process& process_;
  const Connections& connections_;
  ControlBlock& control_;
  const Waiter& waiter_;
  PlanCache& plans_;
  const Narration& narration_;
  std::optional<Fabric> fabric_;
  std::vector<CheckIn> check_ins_;
  Sharing sharing_;
  Crowding crowding_;
};

} // namespace collgpu::engine
