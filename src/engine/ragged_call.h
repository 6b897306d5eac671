// A v or w form of Gather, Scatter or Alltoall between nodes.
#pragma once

#include "engine/set_up.h"

namespace collgpu::engine {

/// A block may be shorter than its place, so the receiver must learn its length. That of a short
/// block is the length of its one message. Where the first tile is full, the length follows it.
class RaggedCall {
public:
  /// Collective over the node. Throws if a block from there is longer than its place.
  RaggedCall(const Call& call, const Connections& connections, const Waiter& waiter);

  /// Each block of its output is cut to the length that is sent, once that is known.
  [[nodiscard]] const Call& call() const { return call_; }
  /// Before any message. All the nodes have the same.
  void set_tile(uint64_t bytes);
  /// Until then, no tile but the first may begin.
  [[nodiscard]] bool knows_later_tiles() const { return long_places_ == 0; }

  // For the messages of the first tile.
  void send(int to, ucx::Message message, std::vector<Network::Transit>& transits);
  Network::Transit receive(int from, ucx::Message message);
  /// Takes out those that are done.
  void progress(std::vector<Network::Transit>& transits);

private:
  /// It may put the receive of a length in place of `transit`.
  bool is_done(Network::Transit& transit);
  void cut(int from, uint64_t sent);

  Call call_;
  const hier::Hierarchy& hierarchy_;
  int rank_;
  Network& network_;
  uint64_t tile_ = 0;
  int long_places_ = 0; ///< That are longer than a tile, and not cut yet.
};

} // namespace collgpu::engine
