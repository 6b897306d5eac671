// A communicator's messages between nodes.
#pragma once

#include "engine/process.h"

namespace collgpu::engine {

/// Messages from one rank on one channel arrive in order, so they need no numbers.
class Network {
public:
  /// What the others must know to reach a rank, apart from its UCX address.
  struct Card {
    uint64_t process_key;
    uint32_t communicator_id; ///< Chosen by the receiver, so it is unique there.
    uint32_t address_bytes;
  };

  /// Collective: exchanges addresses.
  Network(Process& process, const hier::Hierarchy& hierarchy, std::span<const Card> cards,
          Bootstrap& bootstrap);

  ucx::Transfer send(int to, int channel, ucx::Message message);
  ucx::Transfer receive(int from, int channel, ucx::Message message);
  void progress() { process_.progress(); }
  /// Throws if the connection to `rank` is known to be lost.
  void check(int rank) const { destinations_[rank].peer->check(); }

  /// Collective: sends a message round the nodes, so that a network UCX cannot use shows at set-up.
  void start_proof();
  /// Once all ranks are known to have started it, so that none is merely late.
  void finish_proof(const Waiter& waiter);

  /// Tells the first rank of every other node that the communicator has failed.
  void announce_failure();
  [[nodiscard]] bool heard_of_failure();

private:
  struct Destination {
    ucx::Peer* peer;
    uint32_t communicator_id;
  };

  /// The rank with this one's local rank, some nodes further on.
  [[nodiscard]] int ahead(int nodes) const;
  [[nodiscard]] uint64_t tag(int to, int from, int channel) const;

  Process& process_;
  ucx::Worker& worker_;
  const hier::Hierarchy& hierarchy_;
  int rank_;
  std::vector<Destination> destinations_;
  std::vector<ucx::Transfer> proof_;
};

} // namespace collgpu::engine
