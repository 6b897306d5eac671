// Memory shared within a node.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

namespace collgpu::engine {

/// System V memory, private to the user and marked for removal from the start. So it needs no name,
/// takes no room in /dev/shm, and is gone when the last process lets go, however that ends.
class Segment {
public:
  /// Filled with zeros.
  static Segment create(size_t bytes);
  /// Throws unless the segment has exactly `bytes`.
  static Segment attach(int id, size_t bytes);

  [[nodiscard]] int id() const { return id_; }
  template <class T = std::byte> [[nodiscard]] T* data() const {
    return static_cast<T*>(data_.get());
  }

private:
  struct Detach {
    void operator()(void* data) const;
  };

  explicit Segment(int id);

  int id_;
  std::unique_ptr<void, Detach> data_;
};

/// Segments that stay attached until the end, shared among communicators. An id is not reused
/// while its segment is attached, so it identifies the segment.
class Segments {
public:
  const Segment& create(size_t bytes);
  const Segment& attach(int id, size_t bytes);

private:
  std::mutex mutex_;
  std::map<int, Segment> attached_;
};

/// Equal in processes that can share segments.
uint64_t node_key();
/// Tells this process apart from the others of any job.
uint64_t process_key();

} // namespace collgpu::engine
