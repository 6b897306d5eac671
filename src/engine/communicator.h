// The engine's side of a communicator that is awake.
#pragma once

#include "engine/binder.h"
#include "engine/executor.h"

namespace collgpu::engine {

/// A call goes through three stages. The ranks of a node *check in*, which tells each where all the
/// buffers are. Each then looks up the same choice and *binds* its plan to addresses. Then it runs.
class Communicator {
public:
  /// Between nodes, a request of up to this size goes through host memory. So it does not keep the
  /// device scratch from long calls while it waits for the network, or for the default stream.
  static constexpr uint64_t kShortRequestBytes = 64 << 10;

  /// `waiter` decides whether its calls run on the application's thread or in the background.
  /// `alarm` must come to differ from zero on all the other nodes when one rank has a failure other
  /// than PeerFailed. Our own network cannot be trusted with that.
  Communicator(Process& process, Connections connections, const Waiter& waiter,
               const std::atomic<int>& alarm);

  [[nodiscard]] bool spans_nodes() const { return connections_.network != nullptr; }

  /// Gives what ran. Once any function has thrown on one rank, they all throw on every rank.
  std::shared_ptr<const Recipe> run(const Call& call);
  /// The same in the background. Unless `has_met`, it first waits for the node's ranks, since they
  /// may be long in coming and the scratch is better used meanwhile.
  std::shared_ptr<const Recipe> run_request(const Call& call, DefaultStreams& default_streams,
                                            bool has_met);
  /// For a call that has failed before it came here, so that no other rank waits for it.
  void give_up();
  /// The least and the greatest of all the ranks' values. It also serves to meet.
  std::pair<uint64_t, uint64_t> range_of(uint64_t value);

private:
  template <class Work> auto guarded(Work work);
  std::shared_ptr<const Recipe> run(const Call& call, Holdings& held);
  /// Null unless the check-ins hold all the inputs, and one-shot is the choice.
  std::shared_ptr<const Recipe> run_if_enclosed(const Call& call, const NodeCall& node);
  /// Null if the node has nothing to move.
  std::shared_ptr<const Recipe> run_plan(const Call& call, const NodeCall& node, Holdings& held);
  void await_plan();
  void keep_watch();
  void require_no_failure() const;
  void fail(Holdings& held);

  Process& process_;
  Connections connections_;
  ControlBlock& control_;
  const std::atomic<int>& alarm_;
  Waiter heedless_waiter_; ///< Of failures.
  Waiter waiter_;
  Narration narration_;
  PlanCache plans_;
  CheckInDesk desk_;
  Binder binder_;
  Executor executor_;
};

} // namespace collgpu::engine
