#include "engine/sharing.h"

#include <algorithm>

namespace collgpu::engine {

bool Sharing::learn(std::span<const CheckIn> check_ins) {
  gpus_.resize(check_ins.size());
  bool has_news = false;
  for (size_t rank = 0; rank < gpus_.size(); ++rank) {
    const std::pair<uint32_t, bool> shown{check_ins[rank].gpu_key, check_ins[rank].under_mps};
    has_news |= shown.first != 0 && std::exchange(gpus_[rank], shown) != shown;
  }
  if (!has_news) {
    return false;
  }
  const bool was_time_sliced = std::exchange(is_time_sliced_, false);
  most_ranks_ = 1;
  for (const auto& [key, under_mps] : gpus_) {
    const auto ranks =
        key == 0 ? 1 : std::ranges::count(gpus_, key, &std::pair<uint32_t, bool>::first);
    most_ranks_ = std::max(most_ranks_, static_cast<int>(ranks));
    is_time_sliced_ |= ranks > 1 && !under_mps;
  }
  return is_time_sliced_ != was_time_sliced;
}

} // namespace collgpu::engine
