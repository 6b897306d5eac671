// Chooses the algorithms for an allreduce and writes a rank's plan.
#pragma once

#include "hier/choice.h"
#include "hier/tuning.h"

#include <optional>
#include <string>

namespace collgpu::hier {

/// What goes on the wire. It follows from the size and the hierarchy alone, so all ranks agree.
struct NetworkChoice {
  const NetworkAlgorithm* algorithm = nullptr;
  int lanes = 1;
  TileBounds bounds;
};

class Planner {
public:
  /// `fits_kernel` tells whether a program is short enough to run fused.
  Planner(const Hierarchy& hierarchy, Forced forced, bool (*fits_kernel)(const Program&),
          Machine machine = {}, Tuning tuning = {})
      : hierarchy_(hierarchy), forced_(forced), fits_kernel_(fits_kernel), machine_(machine),
        tuning_(std::move(tuning)) {
    tuning_.apply_to(machine_);
  }

  [[nodiscard]] const Machine& machine() const { return machine_; }

  [[nodiscard]] Choice choose(int node, const NodeGpus& gpus, CallFacts facts,
                              uint64_t bytes) const;
  /// Every choice that can serve the call on this node, with its predicted time.
  [[nodiscard]] std::vector<Choice> candidates(int node, const NodeGpus& gpus, CallFacts facts,
                                               uint64_t bytes, const NetworkChoice& network) const;
  [[nodiscard]] NetworkChoice choose_network(uint64_t bytes) const;
  [[nodiscard]] std::vector<NetworkChoice> network_candidates(uint64_t bytes) const;

  [[nodiscard]] Plan plan(const Choice& choice, int rank, const NodeGpus& gpus,
                          uint64_t bytes) const;

private:
  /// The user's word, or else what was measured.
  [[nodiscard]] Forced forced_for(uint64_t bytes) const;
  [[nodiscard]] std::optional<double> predict_on(int node, const Choice& choice,
                                                 const NodeGpus& gpus, CallFacts facts,
                                                 uint64_t bytes) const;

  const Hierarchy& hierarchy_;
  Forced forced_;
  bool (*fits_kernel_)(const Program&);
  Machine machine_;
  Tuning tuning_;
};

} // namespace collgpu::hier
