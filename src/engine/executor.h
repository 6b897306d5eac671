// Runs a plan: start, then progress until it is done.
#pragma once

#include "engine/early_launch.h"
#include "engine/ragged_call.h"

namespace collgpu::engine {

/// A fused plan is one launch. Any other is stepped through on the host, each channel as far as it
/// can go without waiting. Holds one plan at a time, and keeps its buffers for the next.
class Executor {
public:
  /// `network` is null on a single node.
  Executor(ControlBlock& control, Network* network);

  /// All three must last until it is done. `ragged` is null in other calls.
  void start(const hier::Plan& plan, const Bindings& bindings, RaggedCall* ragged);
  /// Never waits. True once the plan is done. `is_awaited` if the application has nothing else to
  /// do.
  bool progress(bool is_awaited);
  /// Whether it has given the GPU work.
  [[nodiscard]] bool is_busy() const { return !channels_[0].busy_queues.empty(); }
  /// Of a plan that is stepped through.
  [[nodiscard]] bool has_later_waves() const;
  /// Throws if a rank on another node will never answer. It looks only now and then.
  void check_peers();
  /// After a failure: stops what can be stopped, and waits a while for the rest.
  void abandon();

private:
  struct Channel {
    int number = 0;
    uint64_t tile = 0;
    uint64_t signals = 0; ///< What this tile's phases count from.
    size_t next_step = 0;
    std::vector<device::Queue*> busy_queues;
    std::vector<Network::Transit> transits;
  };

  bool advance(Channel& channel);
  /// False if it must wait for the GPU.
  bool try_wave(Channel& channel, const hier::Program& program);
  bool is_behind_default_streams(const Wave& wave);
  void start_wave(Channel& channel, const Wave& wave);
  void start_message(Channel& channel, const hier::Step& step, ucx::Message message);
  bool wave_done(Channel& channel);
  bool synchronise(const Channel& channel, const hier::Program& program, const hier::Step& step);

  ControlBlock& control_;
  Network* network_;
  const hier::Plan* plan_ = nullptr;
  const Bindings* bindings_ = nullptr;
  RaggedCall* ragged_ = nullptr;
  std::array<Channel, hier::kMaxHostChannels> channels_;
  Lowering lowering_;
  Mover mover_;
  EarlyLaunch early_;
  Interval peer_checks_{kCheckPeriod};
};

} // namespace collgpu::engine
