// A point in a default stream.
#pragma once

#include "device/gpu.h"

namespace collgpu::device {

/// A nonblocking call must see the work that was queued before it, and not wait for what follows.
class Mark {
public:
  explicit Mark(std::shared_ptr<Gpu> gpu);

  /// Whether the work before it is complete. Throws if that has failed.
  [[nodiscard]] bool reached() const;

private:
  struct Destroy {
    Gpu* gpu;
    void operator()(CUevent event) const;
  };

  std::shared_ptr<Gpu> gpu_;
  std::unique_ptr<CUevent_st, Destroy> event_; ///< Null if the stream was idle.
};

} // namespace collgpu::device
