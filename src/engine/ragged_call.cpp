#include "engine/ragged_call.h"

#include "engine/check_in.h"

namespace collgpu::engine {

RaggedCall::RaggedCall(const Call& call, const Connections& connections, const Waiter& waiter)
    : call_(call), hierarchy_(*connections.hierarchy), rank_(connections.rank),
      network_(*connections.network) {
  ControlBlock& control = *connections.control;
  const int node = hierarchy_.node_of(rank_);
  std::vector<uint64_t> to_node(control.ranks());
  for (int to = 0; to < control.ranks(); ++to) {
    to_node[to] = call.bytes_for(rank_, hierarchy_.rank_at(node, to));
  }
  const std::vector<uint64_t> sent = control.exchange_rows(to_node, waiter);
  for (int local = 0; local < control.ranks() && call.output.blocks != 0; ++local) {
    const int from = hierarchy_.rank_at(node, local);
    if (call.shape.links(from, rank_) && !(from == rank_ && call.in_place)) {
      cut(from, sent[local * control.ranks() + control.me()]);
    }
  }
}

void RaggedCall::set_tile(uint64_t bytes) {
  tile_ = bytes;
  for (int from = 0; from < hierarchy_.ranks(); ++from) {
    const bool is_far = hierarchy_.node_of(from) != hierarchy_.node_of(rank_);
    long_places_ += is_far && call_.room_for(from, rank_) > tile_ ? 1 : 0;
  }
}

void RaggedCall::send(int to, ucx::Message message, std::vector<Network::Transit>& transits) {
  transits.push_back(network_.send(to, 0, message, Network::Length::open));
  if (message.bytes == tile_) {
    uint64_t& length = network_.length_to(to);
    length = call_.bytes_for(rank_, to);
    transits.push_back(network_.send(to, 0, {&length, sizeof length}));
  }
}

Network::Transit RaggedCall::receive(int from, ucx::Message message) {
  return network_.receive(from, 0, message, Network::Length::open);
}

// It must look at them all. The send of a length may wait for its receive, which the peer posts
// only when it sees the first tile arrive, and meanwhile the peer's own sends may be waiting too.
void RaggedCall::progress(std::vector<Network::Transit>& transits) {
  for (auto transit = transits.begin(); transit != transits.end();) {
    transit = is_done(*transit) ? transits.erase(transit) : transit + 1;
  }
}

bool RaggedCall::is_done(Network::Transit& transit) {
  const int peer = transit.peer;
  if (!transit.transfer.done()) {
    return false;
  }
  if (!transit.is_incoming) {
    return true;
  }
  const std::optional<size_t> first_tile = transit.transfer.length_sent();
  uint64_t& length = network_.length_from(peer);
  if (first_tile == tile_) {
    transit = network_.receive(peer, 0, {&length, sizeof length});
    return false;
  }
  long_places_ -= call_.room_for(peer, rank_) > tile_ ? 1 : 0;
  cut(peer, first_tile.value_or(length));
  return true;
}

void RaggedCall::cut(int from, uint64_t sent) {
  require_room(call_.shape, from, rank_, sent, call_.room_for(from, rank_));
  (call_.output.table.empty() ? call_.output.first : call_.output.table[from]).bytes = sent;
}

} // namespace collgpu::engine
