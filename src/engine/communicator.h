// The engine's side of a communicator that is awake.
#pragma once

#include "engine/executor.h"
#include "engine/fabric.h"
#include "engine/plan_cache.h"
#include "engine/set_up.h"

namespace collgpu::engine {

/// Input and output may be the same.
struct Call {
  device::Pointer input;
  device::Pointer output;
  uint64_t bytes;
  kernels::Reduction reduction;
};

/// A call goes through three stages. The ranks of a node *check in*, which tells each where all the
/// buffers are. Each then looks up the same choice and *binds* its plan to addresses. Then it runs.
class Communicator {
public:
  Communicator(Process& process, Connections connections);

  /// Gives the algorithms that ran. Once this has thrown on one rank, it throws on all.
  hier::Choice allreduce(const Call& call);

private:
  /// What a rank tells its node about a call.
  struct CheckIn {
    uint64_t bytes;
    Exported input;
    Exported output;
    int host_scratch_id;
    uint32_t scratch_generation; ///< Zero unless the rank can use kernels on both buffers.
    uint32_t stamp;
    kernels::Reduction reduction;
    bool has_device_buffer;
  };

  /// Which ranks expect to queue their kernel behind the default stream instead of draining it.
  enum class Shortcut { none, first_rank, every_rank };

  /// What a rank holds for the length of a call.
  struct Holdings {
    Lease<Workspace> workspace;
    std::shared_ptr<device::Gpu> input_gpu;
    std::shared_ptr<device::Gpu> output_gpu;
    Lease<Process::Scratch> scratch;
    Shortcut shortcut = Shortcut::none;
    bool drained = false;
    bool unmaps = false; ///< Peers' buffers are mapped for this call only.
  };

  hier::Choice run(const Call& call, Holdings& held);
  void acquire(const Call& call, Holdings& held);
  [[nodiscard]] Shortcut shortcut_for(const Call& call) const;
  void drain_default_streams(Holdings& held);
  hier::CallFacts check_in(const Call& call, Holdings& held);
  [[nodiscard]] bool fabric_is_current() const;
  /// False, on all the node's ranks, if the kernels cannot have the memory that they need.
  bool bind_for_kernels(const Recipe& recipe, const Call& call, hier::CallFacts facts,
                        Holdings& held);
  void bind_for_host(const Recipe& recipe, Holdings& held);
  void attach_host_scratch(int ranks);
  void agree_on_stamp(const hier::Plan& plan, Holdings& held);
  void unmap_buffers(Holdings& held);
  void keep_watch();
  void fail(Holdings& held, bool is_origin);

  Process& process_;
  Connections connections_;
  ControlBlock& control_;
  Waiter waiter_;
  PlanCache plans_;
  Executor executor_;
  std::optional<Fabric> fabric_;
  std::vector<CheckIn> check_ins_;
  std::vector<int> host_scratch_ids_; ///< Of the segments in `bindings_`.
  Bindings bindings_;
};

} // namespace collgpu::engine
