// A communicator's messages between nodes.
#pragma once

#include "engine/call.h"
#include "engine/process.h"

namespace collgpu::engine {

/// Messages from one rank on one channel arrive in order, so they need no numbers.
class Network {
public:
  /// What the others must know to reach a rank, apart from its UCX address.
  struct Card {
    uint64_t process_key;
    uint32_t tag_space;
    uint32_t address_bytes;
  };
  /// Both ends give the same. An open one is for the sender to decide.
  enum class Length { agreed, open };
  /// A message in flight.
  struct Transit {
    ucx::Transfer transfer;
    int peer;
    int channel;
    bool is_incoming;
  };

  /// Collective: exchanges addresses.
  Network(Process& process, const hier::Hierarchy& hierarchy, std::span<const Card> cards,
          TagSpaces::Space space, Bootstrap& bootstrap);

  /// Messages from now on match only those of ranks that make the same call.
  void begin(const Call& call);
  Transit send(int to, int channel, ucx::Message message, Length length = Length::agreed);
  Transit receive(int from, int channel, ucx::Message message, Length length = Length::agreed);
  void progress() { process_.progress(); }
  /// For a message that takes long. Throws if the peer is lost, or is in a different call.
  void check(Transit& transit);
  /// After a failure.
  void retire() { [[maybe_unused]] const void* retired = space_.release(); }

  /// Room for a block's length on its way. UCX may use it even after the call has failed.
  uint64_t& length_to(int rank) { return lengths_[rank].first; }
  uint64_t& length_from(int rank) { return lengths_[rank].second; }

  /// Collective: sends a message round the nodes, so that a network UCX cannot use shows at set-up.
  void start_proof();
  /// Waits a little. If a message is still under way then, gives the rank at its other end.
  std::optional<int> await_proof(const Waiter& waiter);

private:
  struct Destination {
    ucx::Peer* peer;
    uint32_t tag_space;
    uint32_t unconfirmed = 0; ///< Messages since the last that had to be received.
  };

  /// The rank with this one's local rank, some nodes further on.
  [[nodiscard]] int ahead(int nodes) const;
  [[nodiscard]] uint64_t tag(int to, int from, int channel, size_t agreed_bytes) const;

  Process& process_;
  ucx::Worker& worker_;
  const hier::Hierarchy& hierarchy_;
  int rank_;
  TagSpaces::Space space_;
  std::vector<Destination> destinations_;
  uint64_t calls_ = 0;
  uint64_t seal_ = 0;
  std::map<int, std::pair<uint64_t, uint64_t>> lengths_;
  std::vector<Transit> proofs_;
};

} // namespace collgpu::engine
