#include "engine/network.h"

#include "engine/wait.h"

#include <algorithm>

namespace collgpu::engine {
namespace {

constexpr int kProofChannel = hier::kMaxHostChannels;
constexpr int kFailureChannel = kProofChannel + 1;

} // namespace

Network::Network(ucx::Worker& worker, const hier::Hierarchy& hierarchy, std::span<const Card> cards,
                 Bootstrap& bootstrap)
    : worker_(worker), hierarchy_(hierarchy), rank_(bootstrap.rank()) {
  size_t pitch = 0;
  for (const Card& card : cards) {
    pitch = std::max<size_t>(pitch, card.address_bytes);
  }
  std::vector<std::byte> mine(worker.address().begin(), worker.address().end());
  mine.resize(pitch);
  std::vector<std::byte> all(pitch * cards.size());
  bootstrap.allgather(mine.data(), pitch, all.data());
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    const Card& card = cards[rank];
    destinations_.push_back(
        {&worker.peer(card.process_key, {&all[rank * pitch], card.address_bytes}),
         card.communicator_id});
  }
}

uint64_t Network::tag(int to, int from, int channel) const {
  return uint64_t{destinations_[to].communicator_id} << 32 | static_cast<uint64_t>(from) << 5 |
         static_cast<uint64_t>(channel);
}

ucx::Transfer Network::send(int to, int channel, ucx::Message message) {
  return worker_.send(*destinations_[to].peer, tag(to, rank_, channel), message);
}

ucx::Transfer Network::receive(int from, int channel, ucx::Message message) {
  return worker_.receive(tag(rank_, from, channel), message);
}

void Network::prove(const Environment& environment) {
  const int local_rank = hierarchy_.local_rank_of(rank_);
  if (local_rank >= hierarchy_.smallest_node_size()) {
    return;
  }
  const int nodes = hierarchy_.nodes();
  const int node = hierarchy_.node_of(rank_);
  const int next = hierarchy_.rank_at((node + 1) % nodes, local_rank);
  const int previous = hierarchy_.rank_at((node + nodes - 1) % nodes, local_rank);
  ucx::Transfer in = receive(previous, kProofChannel, {});
  ucx::Transfer out = send(next, kProofChannel, {});

  // Every rank has just taken part in an allgather, so none is merely late.
  const Deadline deadline(std::chrono::seconds(15));
  while (!in.done() || !out.done()) {
    progress();
    environment.progress();
    check(next);
    if (deadline.passed()) {
      throw std::runtime_error("no UCX message arrived from rank " + std::to_string(previous));
    }
  }
}

void Network::announce_failure() {
  std::vector<ucx::Transfer> sent;
  for (int node = 0; node < hierarchy_.nodes(); ++node) {
    const int to = hierarchy_.rank_at(node, 0);
    if (node != hierarchy_.node_of(rank_)) { // One that cannot be reached must not stop the rest.
      failure_of([&] {
        sent.push_back(worker_.send(*destinations_[to].peer, tag(to, 0, kFailureChannel), {}));
      });
    }
  }
  const Deadline deadline(std::chrono::seconds(2));
  for (ucx::Transfer& transfer : sent) {
    failure_of([&] {
      while (!transfer.done() && !deadline.passed()) {
        progress();
      }
    });
  }
}

bool Network::heard_of_failure() { return worker_.has_message(tag(rank_, 0, kFailureChannel)); }

} // namespace collgpu::engine
