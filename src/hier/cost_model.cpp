#include "hier/cost_model.h"

#include <array>

namespace collgpu::hier {
namespace {

enum Resource { kCpu, kPcie, kGpu, kPeerLink, kNetwork, kResources };

/// Adds up what one tile costs: its path from first step to last, and its load on each resource.
class TileCost {
public:
  TileCost(const Plan& plan, const Program& program, const Circumstances& circumstances,
           const Machine& machine)
      : plan_(plan), at_(circumstances), machine_(machine) {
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
    // At each hop the message crosses the wire; on the way in it is reduced too.
    path += at_.network_hops *
            (machine.network.time(largest_message_) + largest_message_ / machine.cpu.rate / 2);
  }

  double path = 0;
  std::array<double, kResources> load{};

private:
  [[nodiscard]] bool on_device(const Operand& operand) const {
    return in_message(operand.buffer) ? at_.facts.residence != Residence::host
                                      : operand.buffer != Buffer::host_scratch;
  }

  void add_move(const Program& program, const Step& step) {
    const auto bytes = static_cast<double>(step.span.length);
    const auto operands = program.operands_of(step);
    if (std::none_of(operands.begin(), operands.end(), [&](auto& o) { return on_device(o); })) {
      const double time = bytes * std::max(1, step.sources - 1) / machine_.cpu.rate;
      load[kCpu] += time;
      path += after_message_ ? 0 : time;
      return;
    }
    for (const Operand& operand : operands) {
      const double moved = operand.buffer == Buffer::packets ? 2 * bytes : bytes;
      if (!on_device(operand)) {
        wave_[kPcie] += moved * at_.gpu_users / machine_.pcie.rate;
      } else if (at_.uses_kernels && at_.gpu_of[operand.owner] != at_.gpu_of[at_.local_rank]) {
        wave_[kPeerLink] += moved / machine_.peer.rate;
      } else {
        wave_[kGpu] += moved * at_.gpu_users / machine_.gpu_rate;
      }
      wave_bytes_ += moved;
    }
    wave_reads_packets_ |= program.sources(step).back().buffer == Buffer::packets;
    wave_[kCpu] += at_.uses_kernels ? 0 : 4 * machine_.message;
  }

  void add_message(const Step& step) {
    const auto bytes = static_cast<double>(step.span.length);
    largest_message_ = std::max(largest_message_, bytes);
    load[kCpu] += machine_.message;
    load[kNetwork] += step.action == Action::send ? bytes / machine_.network.rate : 0;
    after_message_ = true;
  }

  void add_synchronisation(const Step& step) {
    if (step.action == Action::signal) {
      path += plan_.fused ? machine_.fence : 0;
      after_message_ = false;
    } else if (step.action == Action::wait) {
      path += plan_.fused ? machine_.peer.latency : machine_.cpu.latency;
    }
  }

  void end_wave() {
    if (wave_bytes_ == 0) {
      return;
    }
    if (plan_.fused) {
      path += machine_.block.time(wave_bytes_) + (wave_reads_packets_ ? machine_.peer.latency : 0);
    } else {
      if (at_.time_sliced && at_.uses_kernels && at_.gpu_users > 1) {
        wave_[kGpu] += machine_.context_switch * at_.gpu_users;
      }
      wave_[kCpu] += at_.uses_kernels ? machine_.pcie.latency / 2 : 0;
      path += machine_.pcie.latency / 2 + wave_[kCpu] +
              std::max({wave_[kPcie], wave_[kGpu], wave_[kPeerLink]});
    }
    for (int resource = 0; resource < kResources; ++resource) {
      load[resource] += wave_[resource];
    }
    wave_ = {};
    wave_bytes_ = 0;
    wave_reads_packets_ = false;
  }

  const Plan& plan_;
  const Circumstances& at_;
  const Machine& machine_;
  std::array<double, kResources> wave_{}; ///< The load of the GPU's part in the current wave.
  double wave_bytes_ = 0;
  bool wave_reads_packets_ = false;
  double largest_message_ = 0;
  bool after_message_ = false; ///< Reductions between messages are timed with the hops.
};

} // namespace

double predict(const Plan& plan, const Circumstances& circumstances, const Machine& machine) {
  const size_t programs = std::min<size_t>(plan.programs.size(), plan.tiling.channels);
  double path = 0;
  std::array<double, kResources> load{};
  for (size_t i = 0; i < programs; ++i) {
    const TileCost tile(plan, plan.programs[i], circumstances, machine);
    path = std::max(path, tile.path);
    for (int resource = 0; resource < kResources; ++resource) {
      load[resource] += tile.load[resource] / static_cast<double>(programs);
    }
  }

  // Either the channels run side by side undisturbed, or the tiles queue at the busiest resource.
  const double busiest = *std::max_element(load.begin(), load.end());
  const double tiles = std::max(static_cast<double>(plan.tiling.rounds()) * path,
                                path + static_cast<double>(plan.tiling.tiles() - 1) * busiest);
  const bool maps_now = circumstances.facts.mapping == Mapping::per_call;
  return tiles + (plan.fused ? machine.pcie.latency : 0) +
         (maps_now ? circumstances.mapped_buffers * machine.map_buffer : 0);
}

} // namespace collgpu::hier
