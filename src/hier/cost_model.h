// Predicts how long a plan takes: latency plus bytes over bandwidth, for each kind of link.
#pragma once

#include "hier/hierarchy.h"
#include "hier/plan.h"

namespace collgpu::hier {

/// Times are in microseconds, and rates in bytes per microsecond (1e3 is 1 GB/s).
struct Link {
  double latency;
  double rate;

  [[nodiscard]] double time(double bytes) const { return latency + bytes / rate; }
};

/// An H100 node; the links between its GPUs come from NodeGpus. Only ratios matter for the choice.
struct Machine {
  Link cpu{0.15, 12e3};      ///< A flag between cores; one core's copies or sums.
  Link pcie{7.0, 45e3};      ///< A copy or a kernel, from launch to completion; host to GPU.
  Link block{0.6, 70e3};     ///< One thread block's loads and stores.
  Link network{2.0, 12e3};   ///< A message of one lane.
  double node_rate = 1e9;    ///< Of a node's lanes together.
  double message = 0.5;      ///< CPU time to post a message.
  double message_rate = 1e9; ///< CPU time that grows with a message: none, with RDMA.
  double crowding = 1.15; ///< The cost of messages that meet at one NIC, against a single stream.
  bool has_rdma = true;
  bool has_switch = true;   ///< Or else the nodes' GPUs are taken to need a ring.
  double gpu_rate = 2800e3; ///< A GPU's loads and stores.
  double nvlink_latency = 0.7;
  double pcie_peer_latency = 1.5;
  double link_efficiency = 0.82; ///< The part of a link's stated rate that carries data.
  double fence = 1.5;            ///< Making a block's stores visible before it signals.
  double kernel_to_host = 2.5;   ///< What host memory adds to a kernel.
  double copy = 3;               ///< CPU time to queue one.
  double gate = 4.5;             ///< From opening that of an early launch to its completion.
  double context_switch = 140;
  double map_buffer = 70; ///< Opening and closing an IPC handle.
  /// The same, if a free must wait for the peer's thread to close it.
  double withdraw_buffer = 700;

  /// Whether one launch is quicker than a wave's copies between host and device. Those end later
  /// where ranks share a GPU's copy engines, by about a microsecond for each.
  [[nodiscard]] bool copies_by_kernel(int copies, uint64_t longest, int sharers) const {
    return longest <= 32 * KiB && copies * copy + sharers > pcie.latency / 2 + kernel_to_host;
  }

  /// With the stated GB/s of a lane's NICs and of a node's. Without any, UCX uses TCP.
  static Machine with(double lane, double node, bool has_switch) {
    Machine machine;
    machine.has_switch = has_switch;
    if (lane == 0) {
      machine.network = {7, 0.9e3};
      machine.has_rdma = false;
      machine.message = 3;
      machine.message_rate = 2e3;
    } else {
      machine.network.rate = 0.95e3 * lane;
      machine.node_rate = 0.95e3 * node;
    }
    return machine;
  }
};

/// What the model needs to know besides the plan.
struct Circumstances {
  CallFacts facts;
  int local_rank = 0;
  const NodeGpus& gpus;
  bool uses_kernels = false;
  int gpu_users = 1;      ///< Ranks that put work on this rank's GPU.
  int mapped_buffers = 0; ///< Of the ranks that it acts for.
  uint64_t mapped_bytes = 0;
  int lanes = 1;
  int network_hops = 0;
  bool launches_early = false;
};

double predict(const Plan& plan, const Circumstances& circumstances, const Machine& machine);

/// Where links set the pace, a prediction misses the traffic that scratch adds within a GPU. So
/// plans are compared after a discount for each of the users' buffers that they reach directly.
double discounted(double microseconds, bool maps_outputs, bool maps_inputs);

} // namespace collgpu::hier
