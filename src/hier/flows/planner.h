// Chooses how flows are carried, and writes a rank's plan.
#pragma once

#include "hier/choice.h"
#include "hier/flows/route.h"
#include "hier/forced.h"

#include <optional>

namespace collgpu::hier {

/// What goes on the wire. It follows from the shape and the hierarchy alone, so all ranks agree.
struct RouteChoice {
  const Route* route = nullptr;
  int lanes = 1;
  TileBounds bounds;
  double microseconds = 0;
};

/// The ways of carrying flows within a node, under the names of their likes in an allreduce.
std::span<const NodeAlgorithm> flow_algorithms();

class FlowPlanner {
public:
  /// `fits_kernel` tells whether a program is short enough to run fused.
  FlowPlanner(const Hierarchy& hierarchy, Forced forced, bool (*fits_kernel)(const Program&),
              Machine machine = {})
      : hierarchy_(hierarchy), runs_(hierarchy.runs()), forced_(forced), fits_kernel_(fits_kernel),
        machine_(machine) {}

  /// The shape that stands for `shape` when `node` chooses. There are few, whatever the root.
  [[nodiscard]] Shape class_of(Shape shape, int node) const;
  [[nodiscard]] Choice choose(int node, const NodeGpus& gpus, CallFacts facts, Shape shape) const;
  /// Every choice that can serve the call on this node, with its predicted time.
  [[nodiscard]] std::vector<Choice> candidates(int node, const NodeGpus& gpus, CallFacts facts,
                                               Shape shape, const RouteChoice& route) const;
  [[nodiscard]] std::vector<RouteChoice> route_candidates(Shape shape) const;

  [[nodiscard]] Plan plan(const Choice& choice, int rank, const NodeGpus& gpus, CallFacts facts,
                          Shape shape) const;

private:
  /// What a plan is written for.
  struct Order {
    const Choice& choice;
    const NodeGpus& gpus;
    CallFacts facts;
    Shape shape;
  };
  struct Draft {
    Plan plan;
    // The most that a tile asks of one rank.
    uint64_t host_scratch = 0;
    uint64_t device_scratch = 0;
    uint64_t received = 0;
  };

  [[nodiscard]] const Hierarchy& groups_of(const Route* route) const;
  [[nodiscard]] bool can_serve(const Order& order, int node) const;
  [[nodiscard]] std::vector<TileBounds> node_bounds(const Order& order) const;
  [[nodiscard]] std::optional<double> predict_on(int node, const Order& order) const;
  [[nodiscard]] Draft write(const Order& order, int rank, Tiling tiling,
                            Courier::Steps steps) const;

  const Hierarchy& hierarchy_;
  Hierarchy runs_;
  Forced forced_;
  bool (*fits_kernel_)(const Program&);
  Machine machine_;
};

} // namespace collgpu::hier
