#include "engine/network.h"

#include <algorithm>

namespace collgpu::engine {
namespace {

constexpr int kProofChannel = hier::kMaxHostChannels;
static_assert(kProofChannel < 1 << Tag::kChannelBits);

/// A root that only sends would otherwise fill the memory of a slow rank.
constexpr uint32_t kMostUnconfirmed = 128;
constexpr uint32_t kMostAddressBytes = 64 << 10;

} // namespace

Network::Network(Process& process, const hier::Hierarchy& hierarchy, std::span<const Card> cards,
                 TagSpaces::Space space, Bootstrap& bootstrap)
    : process_(process), worker_(process.worker(nullptr)), hierarchy_(hierarchy),
      rank_(bootstrap.rank()), space_(std::move(space)) {
  size_t pitch = 0;
  for (const Card& card : cards) {
    pitch = std::max<size_t>(pitch, card.address_bytes);
  }
  if (pitch > kMostAddressBytes || cards.size() > 1U << Tag::kRankBits) {
    throw std::runtime_error("there are too many ranks, or a UCX address is too long");
  }
  std::vector<std::byte> mine(worker_.address().begin(), worker_.address().end());
  mine.resize(pitch);
  std::vector<std::byte> all(pitch * cards.size());
  bootstrap.allgather(mine.data(), pitch, all.data());
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    const Card& card = cards[rank];
    destinations_.push_back(
        {&worker_.peer(card.process_key, {&all[rank * pitch], card.address_bytes}),
         card.tag_space});
  }
}

void Network::begin(const Call& call) {
  const hier::Shape& shape = call.shape;
  seal_ = ++calls_;
  for (const uint64_t term :
       {static_cast<uint64_t>(shape.collective), static_cast<uint64_t>(shape.root),
        shape.ragged ? 0 : shape.bytes, static_cast<uint64_t>(call.reduction.type),
        static_cast<uint64_t>(call.reduction.op)}) {
    seal_ = mix(seal_, term);
  }
}

uint64_t Network::tag(int to, int from, int channel, size_t agreed_bytes) const {
  return Tag{destinations_[to].tag_space, from, channel, mix(seal_, agreed_bytes)}.bits();
}

Network::Transit Network::send(int to, int channel, ucx::Message message, Length length) {
  Destination& destination = destinations_[to];
  // Messages in device memory are long, and UCX holds long ones back by itself.
  const bool confirmed = message.within == nullptr && ++destination.unconfirmed == kMostUnconfirmed;
  destination.unconfirmed %= kMostUnconfirmed;
  const uint64_t its_tag = tag(to, rank_, channel, length == Length::agreed ? message.bytes : 0);
  return {worker_.send(*destination.peer, its_tag, message, confirmed), to, channel, false};
}

Network::Transit Network::receive(int from, int channel, ucx::Message message, Length length) {
  const uint64_t its_tag = tag(rank_, from, channel, length == Length::agreed ? message.bytes : 0);
  return {worker_.receive(its_tag, message, length == Length::open), from, channel, true};
}

void Network::check(Transit& transit) {
  const std::string peer = "rank " + std::to_string(transit.peer);
  const std::string cause = failure_of([&] { worker_.check(*destinations_[transit.peer].peer); });
  if (!cause.empty()) {
    throw std::runtime_error("the connection to " + peer + " is lost: " + cause);
  }
  // Messages keep their order, so one that has passed this receive by was meant for it.
  if (transit.is_incoming &&
      worker_.has_message(tag(rank_, transit.peer, transit.channel, 0), Tag::kSourceMask) &&
      transit.transfer.cancel_unless_matched()) {
    throw std::runtime_error(peer + " called a different collective, or passed a different root, "
                                    "count, datatype or operator");
  }
}

int Network::ahead(int nodes) const {
  return hierarchy_.rank_at((hierarchy_.node_of(rank_) + hierarchy_.nodes() + nodes) %
                                hierarchy_.nodes(),
                            hierarchy_.local_rank_of(rank_));
}

void Network::start_proof() {
  if (hierarchy_.local_rank_of(rank_) < hierarchy_.smallest_node_size()) {
    proofs_.push_back(receive(ahead(-1), kProofChannel, {}));
    proofs_.push_back(send(ahead(1), kProofChannel, {}));
  }
}

std::optional<int> Network::await_proof(const Waiter& waiter) {
  const Deadline deadline(std::chrono::milliseconds(500));
  waiter.until("a first UCX message", [&] {
    progress();
    std::erase_if(proofs_, [](Transit& proof) { return proof.transfer.done(); });
    return proofs_.empty() || deadline.passed();
  });
  for (Transit& proof : proofs_) {
    check(proof);
  }
  return proofs_.empty() ? std::nullopt : std::optional(proofs_.back().peer);
}

} // namespace collgpu::engine
