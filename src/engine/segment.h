// Memory shared within a node.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

namespace collgpu::engine {

/// System V memory, private to the user and marked for removal from the start. So it needs no name,
/// takes no room in /dev/shm, and is gone when the last process lets go, however that ends.
class Segment {
public:
  /// Filled with zeros.
  static Segment create(size_t bytes);
  /// Throws unless the segment has exactly `bytes`, and is private to this user.
  static Segment attach(int id, size_t bytes);
  static bool exists(int id);

  [[nodiscard]] int id() const { return id_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  template <class T = std::byte> [[nodiscard]] T* data() const {
    return static_cast<T*>(data_.get());
  }

private:
  struct Detach {
    void operator()(void* data) const;
  };

  Segment(int id, size_t bytes);

  int id_;
  size_t bytes_;
  std::unique_ptr<void, Detach> data_;
};

/// Zeroed bytes within a segment. A node has only 4,096 segments for all its jobs, so small needs
/// share one. No part is used twice.
struct Part {
  struct Place {
    int id = -1;
    uint32_t offset = 0;
  };

  /// Throws if `place` is not that of a part of `bytes`.
  static Part attach(Place place, size_t bytes);

  Segment segment;
  Place place;

  template <class T> [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(segment.data() + place.offset);
  }
};

/// Segments that stay attached until the end, shared among communicators. An id is not reused
/// while its segment is attached, so it identifies the segment.
class Segments {
public:
  const Segment& create(size_t bytes);
  const Segment& attach(int id, size_t bytes);
  Part create_part(size_t bytes);

private:
  std::mutex mutex_;
  std::map<int, Segment> attached_;
  std::optional<Segment> divided_; ///< Where the next part comes from.
  size_t undivided_bytes_ = 0;
};

/// Equal in processes that can share segments.
uint64_t node_key();
/// Tells this process apart from the others of any job.
uint64_t process_key();

} // namespace collgpu::engine
