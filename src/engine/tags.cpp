#include "engine/tags.h"

#include <stdexcept>
#include <string>

namespace collgpu::engine {

TagSpaces::Space TagSpaces::take() {
  const std::scoped_lock lock(mutex_);
  if (taken_.size() == kCount) {
    throw std::runtime_error("more than " + std::to_string(kCount) + " communicators span nodes");
  }
  for (;;) {
    if (const auto [space, is_new] = taken_.insert(next_++ % kCount); is_new) {
      return {&*space, Return{this}};
    }
  }
}

void TagSpaces::Return::operator()(const uint32_t* space) const {
  const std::scoped_lock lock(spaces->mutex_);
  spaces->taken_.erase(uint32_t{*space});
}

} // namespace collgpu::engine
