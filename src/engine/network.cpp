#include "engine/network.h"

#include <algorithm>

namespace collgpu::engine {
namespace {

constexpr int kProofChannel = hier::kMaxHostChannels;
constexpr int kFailureChannel = kProofChannel + 1;

} // namespace

Network::Network(Process& process, const hier::Hierarchy& hierarchy, std::span<const Card> cards,
                 Bootstrap& bootstrap)
    : process_(process), worker_(process.worker(nullptr)), hierarchy_(hierarchy),
      rank_(bootstrap.rank()) {
  size_t pitch = 0;
  for (const Card& card : cards) {
    pitch = std::max<size_t>(pitch, card.address_bytes);
  }
  std::vector<std::byte> mine(worker_.address().begin(), worker_.address().end());
  mine.resize(pitch);
  std::vector<std::byte> all(pitch * cards.size());
  bootstrap.allgather(mine.data(), pitch, all.data());
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    const Card& card = cards[rank];
    destinations_.push_back(
        {&worker_.peer(card.process_key, {&all[rank * pitch], card.address_bytes}),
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

int Network::ahead(int nodes) const {
  return hierarchy_.rank_at((hierarchy_.node_of(rank_) + hierarchy_.nodes() + nodes) %
                                hierarchy_.nodes(),
                            hierarchy_.local_rank_of(rank_));
}

void Network::start_proof() {
  if (hierarchy_.local_rank_of(rank_) < hierarchy_.smallest_node_size()) {
    proof_.push_back(receive(ahead(-1), kProofChannel, {}));
    proof_.push_back(send(ahead(1), kProofChannel, {}));
  }
}

void Network::finish_proof(const Waiter& waiter) {
  const Deadline deadline(std::chrono::seconds(15));
  for (ucx::Transfer& transfer : proof_) {
    waiter.until("a first UCX message", [&] {
      progress();
      check(ahead(1));
      if (!transfer.done() && deadline.passed()) {
        throw std::runtime_error("no UCX message arrived from rank " + std::to_string(ahead(-1)));
      }
      return transfer.done();
    });
  }
  proof_.clear();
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
