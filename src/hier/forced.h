// Algorithms that are named instead of chosen.
#pragma once

#include <string>

namespace collgpu::hier {

/// The value of `coll_gpu_algorithm`: at most one name for each level. Empty means automatic.
struct Forced {
  std::string_view node;
  std::string_view network;
  /// Only algorithms that combine the ranks one by one from the first, as coll_gpu_reproducible
  /// asks.
  bool rank_order = false;

  /// Throws std::invalid_argument, with the names that would do.
  static Forced parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

} // namespace collgpu::hier
