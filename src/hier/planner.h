// Chooses the algorithms for a call and writes a rank's plan.
#pragma once

#include "hier/algorithm.h"
#include "hier/tuning.h"

#include <optional>
#include <string>

namespace collgpu::hier {

/// Bounds on a tiling. They suit every size in a size class.
struct TileBounds {
  uint64_t tile = 0;
  int channels = 1;

  /// Equal tiles in whole rounds, as far as `granule` allows.
  [[nodiscard]] Tiling cut(uint64_t bytes, uint64_t granule) const;
};

/// What goes on the wire. It follows from the size and the hierarchy alone, so all ranks agree.
struct NetworkChoice {
  const NetworkAlgorithm* algorithm = nullptr;
  int lanes = 1;
  TileBounds bounds;
};

/// The ranks of a node agree on this. Nodes may differ in everything but the network's part.
struct Choice {
  const NodeAlgorithm* node = nullptr;
  bool delegates = false; ///< One rank acts for all those on its GPU, by mapping their buffers.
  const NetworkAlgorithm* network = nullptr;
  int lanes = 1;
  TileBounds bounds;
  bool gpudirect = false;
  bool in_islands = false; ///< The node's islands meet in host memory.
  double microseconds = 0; ///< Predicted.

  [[nodiscard]] bool uses_kernels() const { return node->actors != Actors::none; }
  [[nodiscard]] bool direct() const { return node->actors == Actors::many_direct; }
  /// What the data pass through, as in the report.
  [[nodiscard]] std::string detail() const;
  /// As in the report: "one_shot", or "two_shot+ring" on several nodes.
  [[nodiscard]] std::string name() const;
};

/// The smallest size that stands for `bytes` when choosing. There are four to a doubling.
uint64_t size_class(uint64_t bytes);

class Planner {
public:
  /// `fits_kernel` tells whether a program is short enough to run fused.
  Planner(const Hierarchy& hierarchy, Forced forced, bool (*fits_kernel)(const Program&),
          Machine machine = {}, Tuning tuning = {})
      : hierarchy_(hierarchy), forced_(forced), fits_kernel_(fits_kernel), machine_(machine),
        tuning_(std::move(tuning)) {
    tuning_.apply_to(machine_);
  }

  [[nodiscard]] Choice choose(int node, const NodeGpus& gpus, CallFacts facts,
                              uint64_t bytes) const;
  /// Every choice that can serve the call on this node, with its predicted time.
  [[nodiscard]] std::vector<Choice> candidates(int node, const NodeGpus& gpus, CallFacts facts,
                                               uint64_t bytes, const NetworkChoice& network) const;
  [[nodiscard]] NetworkChoice choose_network(uint64_t bytes) const;
  [[nodiscard]] std::vector<NetworkChoice> network_candidates(uint64_t bytes) const;

  [[nodiscard]] Plan plan(const Choice& choice, int rank, const NodeGpus& gpus,
                          uint64_t bytes) const;
  [[nodiscard]] Team team_of(const Choice& choice, int node, const NodeGpus& gpus) const;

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
