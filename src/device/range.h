// A span of time that a profiler shows, in the NVTX domain "coll-gpu".
#pragma once

#include <concepts>
#include <cstdint>

namespace collgpu::device {

/// It may end on another thread than it began on, as a fiber's does. With no profiler attached, it
/// costs one test.
class Range {
public:
  explicit Range(const char* name) : id_(is_profiled() ? start(name) : 0) {}
  /// For a name that takes time to make.
  explicit Range(std::invocable auto name) : id_(is_profiled() ? start(name().c_str()) : 0) {}
  ~Range() {
    if (id_ != 0) {
      end(id_);
    }
  }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

private:
  static bool is_profiled() {
    static const bool attached = find_profiler();
    return attached;
  }
  static bool find_profiler();
  static uint64_t start(const char* name);
  static void end(uint64_t id);

  uint64_t id_;
};

} // namespace collgpu::device
