// Whether a node's ranks share GPUs, as far as their calls have shown.
#pragma once

#include "engine/check_in.h"

namespace collgpu::engine {

/// The same on all the node's ranks.
class Sharing {
public:
  /// True if `is_time_sliced` has changed.
  bool learn(std::span<const CheckIn> check_ins);

  /// On any one GPU.
  [[nodiscard]] int most_ranks() const { return most_ranks_; }
  /// Some share one without MPS.
  [[nodiscard]] bool is_time_sliced() const { return is_time_sliced_; }

private:
  std::vector<std::pair<uint32_t, bool>> gpus_; ///< By rank: the key, and whether under MPS.
  int most_ranks_ = 1;
  bool is_time_sliced_ = false;
};

} // namespace collgpu::engine
