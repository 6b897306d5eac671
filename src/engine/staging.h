// The last resort: device buffers are copied to the host, around a call that takes only host
// memory.
#pragma once

#include "engine/process.h"

namespace collgpu::engine {

/// Where a buffer's data lie, relative to the address that the application passed.
class Layout {
public:
  struct Block {
    int64_t offset;
    device::Rectangle shape;
  };

  /// `count` elements, `extent` apart, made of the runs that are then added in the type's order.
  Layout(size_t count, int64_t extent) : count_(count), extent_(extent) {}
  void add_run(int64_t offset, size_t bytes);

  /// As few as regular spacing allows, since each is a copy.
  [[nodiscard]] std::vector<Block> blocks() const;

private:
  size_t count_;
  int64_t extent_;
  std::vector<Block> element_;
};

/// Only the bytes of the data are read or written, never the gaps between them.
class Staging {
public:
  /// The data lie in the `span` bytes from `first`, relative to a buffer's address.
  Staging(Process& process, const Layout& layout, int64_t first, size_t span);

  /// Gives a stand-in on the host for `buffer`, whose data are at `data`. At most two.
  void* stand_in(const device::Pointer& data, const void* buffer, bool copy_in);
  void copy_back(const device::Pointer& data, void* buffer, const void* stand_in);

private:
  void copy(device::Gpu& gpu, const void* to, const void* from);

  Process& process_;
  Waiter waiter_;
  Lease<Workspace> workspace_;
  std::vector<Layout::Block> blocks_;
  int64_t first_;
  size_t span_;
  size_t stand_ins_ = 0;
  std::vector<std::unique_ptr<std::byte[]>> large_;
};

} // namespace collgpu::engine
