#include "engine/network.h"

#include <algorithm>

namespace collgpu::engine {
namespace {

constexpr int kErrandChannel = hier::kMaxHostChannels;
static_assert(kErrandChannel < 1 << Tag::kChannelBits);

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

uint64_t Network::tag(int to, int from, int channel, size_t bytes) const {
  return Tag{destinations_[to].tag_space, from, channel, mix(seal_, bytes)}.bits();
}

Network::Transit Network::send(int to, int channel, ucx::Message message) {
  Destination& destination = destinations_[to];
  // Messages in device memory are long, and UCX holds long ones back by itself.
  const bool confirmed = message.within == nullptr && ++destination.unconfirmed == kMostUnconfirmed;
  destination.unconfirmed %= kMostUnconfirmed;
  return {
      worker_.send(*destination.peer, tag(to, rank_, channel, message.bytes), message, confirmed),
      to, channel, false};
}

Network::Transit Network::receive(int from, int channel, ucx::Message message) {
  return {worker_.receive(tag(rank_, from, channel, message.bytes), message), from, channel, true};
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

bool Network::run_errands() {
  progress();
  while (!errands_.empty() && errands_.back().transfer.done()) {
    errands_.pop_back();
  }
  if (errand_checks_.is_due()) {
    std::for_each(errands_.begin(), errands_.end(), [&](Transit& errand) { check(errand); });
  }
  return errands_.empty();
}

std::span<const uint64_t> Network::learn_lengths(const Call& call, const Waiter& waiter) {
  lengths_out_.resize(hierarchy_.ranks());
  lengths_in_.resize(hierarchy_.ranks());
  for (int peer = 0; peer < hierarchy_.ranks(); ++peer) {
    if (hierarchy_.node_of(peer) == hierarchy_.node_of(rank_)) {
      continue;
    }
    lengths_in_[peer] = 0;
    if (call.room_for(peer, rank_) != 0) {
      errands_.push_back(receive(peer, kErrandChannel, {&lengths_in_[peer], sizeof(uint64_t)}));
    }
    if (lengths_out_[peer] = call.bytes_for(rank_, peer); lengths_out_[peer] != 0) {
      errands_.push_back(send(peer, kErrandChannel, {&lengths_out_[peer], sizeof(uint64_t)}));
    }
  }
  waiter.until("the lengths of blocks from other nodes", [&] { return run_errands(); });
  return lengths_in_;
}

int Network::ahead(int nodes) const {
  return hierarchy_.rank_at((hierarchy_.node_of(rank_) + hierarchy_.nodes() + nodes) %
                                hierarchy_.nodes(),
                            hierarchy_.local_rank_of(rank_));
}

void Network::start_proof() {
  if (hierarchy_.local_rank_of(rank_) < hierarchy_.smallest_node_size()) {
    errands_.push_back(receive(ahead(-1), kErrandChannel, {}));
    errands_.push_back(send(ahead(1), kErrandChannel, {}));
  }
}

std::optional<int> Network::await_proof(const Waiter& waiter) {
  const Deadline deadline(std::chrono::milliseconds(500));
  waiter.until("a first UCX message", [&] { return run_errands() || deadline.passed(); });
  return errands_.empty() ? std::nullopt : std::optional(errands_.back().peer);
}

} // namespace collgpu::engine
