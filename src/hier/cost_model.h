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

/// An H100 node on a 100 Gbit/s network. Only the ratios matter for the choice.
struct Machine {
  Link cpu{0.15, 12e3};     ///< A flag between cores; one core's copies or sums.
  Link pcie{7.0, 45e3};     ///< A copy or a kernel, from launch to completion; host to GPU.
  Link peer{0.7, 350e3};    ///< A store from one GPU to another.
  Link block{0.6, 70e3};    ///< One thread block's loads and stores.
  Link network{3.0, 12e3};  ///< A message between nodes.
  double gpu_rate = 2800e3; ///< A GPU's loads and stores.
  double fence = 1.5;       ///< Making a block's stores visible before it signals.
  double message = 0.5;     ///< CPU time to post a message or queue a copy.
  double context_switch = 140;
  double map_buffer = 70; ///< Opening and closing an IPC handle.
};

/// What the model needs to know besides the plan.
struct Circumstances {
  CallFacts facts;
  int local_rank = 0;
  std::span<const int> gpu_of;
  bool uses_kernels = false;
  int gpu_users = 1; ///< Ranks that put work on this rank's GPU.
  bool time_sliced = false;
  int mapped_buffers = 0;
  int network_hops = 0;
};

double predict(const Plan& plan, const Circumstances& circumstances, const Machine& machine);

} // namespace collgpu::hier
