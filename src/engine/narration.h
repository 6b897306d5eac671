// The lines that coll_gpu_verbose prints.
#pragma once

#include "engine/fabric.h"
#include "hier/choice.h"
#include "hier/shape.h"

namespace collgpu::engine {

/// Says nothing unless the user has asked. A communicator's rank 0 speaks for it, and the first
/// rank of each node for that node's GPUs.
class Narration {
public:
  Narration(const Environment& environment, const hier::Hierarchy& hierarchy, int rank)
      : is_on_(environment.settings.verbose), hierarchy_(hierarchy), rank_(rank) {}

  void tell_of_nodes() const;
  void tell_of_gpus(const Fabric& fabric) const;
  /// `shape` has the largest size that the choice holds for.
  void tell_of_choice(const hier::Shape& shape, const hier::Choice& choice) const;

private:
  void say(const std::string& text) const;

  bool is_on_;
  const hier::Hierarchy& hierarchy_;
  int rank_;
};

} // namespace collgpu::engine
