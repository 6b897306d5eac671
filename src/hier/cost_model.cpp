#include "hier/cost_model.h"

#include <utility>

namespace collgpu::hier {
namespace {

/// What tiles queue for. From kFirstNvLink on there is one for each peer.
enum Resource { kCpu, kToHost, kFromHost, kGpu, kSharedLink, kNetwork, kFirstNvLink };

/// Microseconds by resource.
class Load {
public:
  double& operator[](size_t resource) {
    times_.resize(std::max(times_.size(), resource + 1));
    return times_[resource];
  }
  void add(const Load& other, double weight = 1) {
    for (size_t resource = 0; resource < other.times_.size(); ++resource) {
      (*this)[resource] += weight * other.times_[resource];
    }
  }
  void clear() { times_.assign(times_.size(), 0); }
  [[nodiscard]] double busiest() const { return *std::max_element(times_.begin(), times_.end()); }

private:
  std::vector<double> times_ = std::vector<double>(kFirstNvLink);
};

/// Adds up what one tile costs: its path from first step to last, and its load on each resource.
class TileCost {
public:
  TileCost(const Plan& plan, const Program& program, const Circumstances& circumstances,
           const Machine& machine)
      : plan_(plan), at_(circumstances), machine_(machine),
        lane_rate_(std::min(machine.network.rate, machine.node_rate / circumstances.lanes)),
        peer_latency_(plan.fused && at_.gpus.uses_pcie() ? machine.pcie_peer_latency
                                                         : machine.nvlink_latency) {
    for (const Step& step : program.steps) {
      if (step.action == Action::move) {
        add_move(program, step);
      } else if (in_wave(step.action)) {
        add_message(step);
      } else {
        end_wave();
        add_synchronisation(step);
      }
    }
    end_wave();
    // Other ranks' hops are taken to be like this rank's longest. Half of all hops reduce.
    path += at_.network_hops * (machine.network.latency + longest_hop_ + longest_reduction_ / 2);
  }

  double path = 0;
  Load load;

private:
  [[nodiscard]] bool on_device(const Operand& operand) const {
    return in_message(operand.buffer) ? at_.facts.residence != Residence::host
                                      : operand.buffer != Buffer::host_scratch;
  }

  void add_move(const Program& program, const Step& step) {
    const auto bytes = static_cast<double>(step.span.length);
    const auto operands = program.operands_of(step);
    // A reduction that stays within the lane lies between two messages.
    between_messages_ = after_message_ && at_.network_hops != 0 &&
                        std::none_of(operands.begin(), operands.end(),
                                     [](auto& o) { return in_message(o.buffer); });
    if (std::none_of(operands.begin(), operands.end(), [&](auto& o) { return on_device(o); })) {
      const double time = bytes * std::max(1, step.sources - 1) / machine_.cpu.rate;
      load[kCpu] += time;
      add_to_path(time);
      return;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      add_access(operands[i], i < step.sources,
                 operands[i].buffer == Buffer::packets ? 2 * bytes : bytes);
    }
    wave_reads_packets_ |= program.sources(step).back().buffer == Buffer::packets;
    copies_ += at_.uses_kernels ? 0 : 1;
    longest_copy_ = std::max(longest_copy_, step.span.length);
  }

  void add_access(const Operand& operand, bool reads, double bytes) {
    wave_bytes_ += bytes;
    if (!on_device(operand)) {
      wave_[reads ? kFromHost : kToHost] +=
          bytes * at_.gpu_users / (machine_.pcie.rate * (at_.uses_kernels ? 0.9 : 1));
    } else if (at_.uses_kernels &&
               at_.gpus.gpu_of[operand.owner] != at_.gpus.gpu_of[at_.local_rank]) {
      const PeerLink link = at_.gpus.link(at_.local_rank, operand.owner);
      const int resource = link.kind == LinkKind::nvlink
                               ? kFirstNvLink + at_.gpus.gpu_of[operand.owner]
                               : kSharedLink;
      wave_[resource] += bytes * at_.gpu_users / (link.rate * 1e3 * machine_.link_efficiency);
    } else {
      wave_[kGpu] += bytes * at_.gpu_users / machine_.gpu_rate;
    }
  }

  void add_message(const Step& step) {
    const auto bytes = static_cast<double>(step.span.length);
    load[kCpu] += machine_.message + bytes / machine_.message_rate;
    // The messages of a wave share the NIC in each direction.
    double& same_way = step.action == Action::send ? sent_ : received_;
    const double crowded = (same_way + bytes) * (same_way != 0 ? machine_.crowding : 1) - same_way;
    load[kNetwork] += step.action == Action::send ? crowded / lane_rate_ : 0;
    same_way += bytes;
    longest_hop_ = std::max(longest_hop_, same_way / lane_rate_);
    after_message_ = true;
  }

  void add_synchronisation(const Step& step) {
    if (step.action == Action::signal) {
      path += plan_.fused ? machine_.fence : 0;
    } else if (step.action == Action::wait) {
      path += plan_.fused ? peer_latency_ : machine_.cpu.latency;
    }
  }

  void add_to_path(double time) {
    longest_reduction_ =
        between_messages_ ? std::max(longest_reduction_, time) : longest_reduction_;
    path += between_messages_ ? 0 : time;
  }

  /// Without MPS, the ranks' kernels run one at a time. So do their copies, in either direction.
  void take_turns() {
    if (at_.uses_kernels) {
      wave_[kGpu] += machine_.context_switch * at_.gpu_users;
    } else {
      wave_[kToHost] +=
          std::exchange(wave_[kFromHost], 0) + copies_ * machine_.copy * at_.gpu_users;
    }
  }

  void end_wave() {
    sent_ = received_ = 0;
    if (wave_bytes_ == 0) {
      return;
    }
    if (plan_.fused) {
      path += machine_.block.time(wave_bytes_) + (wave_reads_packets_ ? peer_latency_ : 0);
    } else {
      if (at_.gpus.time_sliced && at_.gpu_users > 1) {
        take_turns();
      }
      const bool is_launch =
          at_.uses_kernels || (!at_.gpus.time_sliced &&
                               machine_.copies_by_kernel(copies_, longest_copy_, at_.gpu_users));
      const bool crosses_pcie = wave_[kToHost] + wave_[kFromHost] != 0;
      // Half of a launch's latency is the CPU's.
      const double queueing = is_launch ? machine_.pcie.latency / 2 : copies_ * machine_.copy;
      const double ending = machine_.pcie.latency / 2 + (!is_launch     ? at_.gpu_users
                                                         : crosses_pcie ? machine_.kernel_to_host
                                                                        : 0);
      const bool is_early =
          at_.launches_early && waves_++ % 2 == 1 && wave_bytes_ <= kEarlyLaunchBytes;
      add_to_path((is_early ? machine_.gate : queueing + ending) + wave_.busiest());
      wave_[kCpu] += queueing;
    }
    load.add(wave_);
    wave_.clear();
    wave_bytes_ = 0;
    copies_ = 0;
    longest_copy_ = 0;
    wave_reads_packets_ = false;
  }

  const Plan& plan_;
  const Circumstances& at_;
  const Machine& machine_;
  double lane_rate_;
  double peer_latency_;
  int waves_ = 0; ///< On the GPU. One is launched early while the one before runs.
  // The current wave.
  Load wave_;
  double wave_bytes_ = 0;
  int copies_ = 0;
  uint64_t longest_copy_ = 0;
  double sent_ = 0;
  double received_ = 0;
  bool wave_reads_packets_ = false;
  // The network phase.
  bool after_message_ = false;
  bool between_messages_ = false;
  double longest_hop_ = 0;
  double longest_reduction_ = 0;
};

// A buffer that is new may be freed again at once, so it too is mapped for one call.
double each_mapping(const Circumstances& at, const Machine& machine) {
  if (at.facts.mapping > Mapping::cached) {
    return 0;
  }
  const bool is_withdrawn = at.facts.mapping == Mapping::cached && !at.gpus.time_sliced;
  return is_withdrawn ? machine.withdraw_buffer : machine.map_buffer;
}

} // namespace

double predict(const Plan& plan, const Circumstances& circumstances, const Machine& machine) {
  double path = 0;
  Load load;
  for (const Program& program : plan.programs) {
    const TileCost tile(plan, program, circumstances, machine);
    path = std::max(path, tile.path);
    load.add(tile.load, 1 / static_cast<double>(plan.programs.size()));
  }

  // Either the channels run side by side undisturbed, or the tiles queue at the busiest resource.
  const double tiles =
      std::max(static_cast<double>(plan.tiling.rounds()) * path,
               path + static_cast<double>(plan.tiling.tiles() - 1) * load.busiest());
  const double launches =
      plan.fused ? machine.pcie.latency * static_cast<double>(1 + plan.programs.size()) / 2 : 0;
  const double reaches = static_cast<double>(circumstances.mapped_bytes) / kMappedReach;
  return tiles * std::max(1.0, (1 + reaches) / 2) + launches +
         circumstances.mapped_buffers * each_mapping(circumstances, machine);
}

double discounted(double microseconds, bool maps_outputs, bool maps_inputs) {
  constexpr double kLatency = 14;
  const double saved = maps_inputs ? 0.3 : maps_outputs ? 0.15 : 0;
  return microseconds - saved * std::max(0.0, microseconds - kLatency);
}

} // namespace collgpu::hier
