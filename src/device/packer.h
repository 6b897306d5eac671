// Gathers copies of datatypes' blocks into few launches of the pack kernel.
#pragma once

#include "device/queue.h"

namespace collgpu::device {

/// The copies must be independent of each other, and of whatever else is started before `launch`.
class Packer {
public:
  /// Zero blocks stands for no limit.
  explicit Packer(int most_blocks) : most_blocks_(most_blocks) { packs_.count = 0; }

  /// Needs the addresses, the range and the direction in `rest`.
  void add(Queue& queue, const kernels::Layout& layout, kernels::Pack rest);
  /// One that is complete.
  void add(Queue& queue, const kernels::Pack& pack);
  void launch();

private:
  [[nodiscard]] unsigned allowed_blocks() const;

  int most_blocks_;
  Queue* queue_ = nullptr;
  kernels::Packs packs_;
};

} // namespace collgpu::device
