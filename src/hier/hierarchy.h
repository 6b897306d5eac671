// Where a communicator's ranks are: on which node, and on which GPU within it.
#pragma once

#include <compare>
#include <cstdint>
#include <span>
#include <vector>

namespace collgpu::hier {

/// Nodes are numbered by their lowest rank. A rank's position within its node is its *local rank*.
class Hierarchy {
public:
  /// Ranks with equal keys share a node. They need not be neighbours.
  explicit Hierarchy(std::span<const uint64_t> node_key_of_rank);

  [[nodiscard]] int ranks() const { return static_cast<int>(node_of_.size()); }
  [[nodiscard]] int nodes() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] int node_of(int rank) const { return node_of_[rank]; }
  [[nodiscard]] int local_rank_of(int rank) const;
  [[nodiscard]] int rank_at(int node, int local_rank) const { return members_[node][local_rank]; }
  [[nodiscard]] int node_size(int node) const { return static_cast<int>(members_[node].size()); }
  [[nodiscard]] int smallest_node_size() const { return smallest_; }
  [[nodiscard]] int largest_node_size() const { return largest_; }
  /// The same ranks, with each run of consecutive ones on a node taken for a node.
  [[nodiscard]] Hierarchy runs() const;

private:
  std::vector<int> node_of_;
  std::vector<std::vector<int>> members_;
  int smallest_;
  int largest_ = 0;
};

/// How a rank can reach the buffers of the other ranks on its node.
enum class Mapping : uint8_t {
  impossible,
  per_call,
  cached,
  reused, ///< Cached, and every output has been used before, so it probably will be again.
  reused_with_inputs,
};

/// Where the buffers of a node's ranks are in one call.
enum class Residence : uint8_t {
  host,
  mixed,  ///< Some are on a GPU, but kernels cannot serve the call.
  device, ///< All are on GPUs that reach each other, and the device scratch is leased.
};

enum class LinkKind : uint8_t { none, pcie, nvlink, nvswitch };

/// From one GPU to another. A GPU's PCIe and NVSwitch links are each shared by all its peers.
struct PeerLink {
  LinkKind kind = LinkKind::nvswitch; ///< Ranks on one GPU count as the fastest kind.
  uint16_t rate = 450;                ///< GB/s.
};

/// The GPUs of a node, as a communicator's ranks use them.
struct NodeGpus {
  std::vector<int> gpu_of;       ///< By local rank; equal numbers share a GPU.
  bool time_sliced = false;      ///< Ranks share a GPU without MPS, so their kernels take turns.
  int resident_blocks = 0;       ///< Thread blocks that every rank can keep running at once.
  uint64_t cache_bytes = 0;      ///< Every rank's share of its GPU's L2 cache.
  int gpu_blocks = 0;            ///< Thread blocks that fill a GPU.
  int most_blocks = 1 << 20;     ///< That the user lets a kernel have.
  bool gpudirect = false;        ///< Every rank's NIC can reach its device scratch.
  std::vector<PeerLink> links{}; ///< By pair of local ranks.
  std::vector<int> island_of{};  ///< By local rank, numbered from 0.
  std::vector<std::vector<int>> rings{}; ///< Of GPUs, numbered in the order of their first ranks.

  [[nodiscard]] PeerLink link(int from, int to) const { return links[from * gpu_of.size() + to]; }
  [[nodiscard]] int count() const;
  [[nodiscard]] int islands() const;
  /// For each other. Where ranks take turns on a GPU, that would stall it for whole time slices.
  [[nodiscard]] bool lets_kernels_wait(bool in_background, bool one_rank_a_gpu) const {
    return !in_background && (one_rank_a_gpu || !time_sliced);
  }
  /// Whether any island has a PCIe link in it.
  [[nodiscard]] bool uses_pcie() const;
  /// Past this, a rank's scratch for one round no longer stays in the L2 cache.
  [[nodiscard]] uint64_t scratch_in_cache() const { return cache_bytes * 3 / 5; }
  /// As many of the `wanted` thread blocks as a fused plan may have, in a call on `bytes`.
  [[nodiscard]] int blocks_for(uint64_t wanted, uint64_t bytes) const;
};

/// What every rank of a node knows about a call once all have checked in.
struct CallFacts {
  Residence residence = Residence::host;
  Mapping mapping = Mapping::impossible;
  bool in_background = false; ///< The application runs on, so no kernel may wait for a peer.
  bool packs = false;         ///< Some block has gaps, so the pack kernel moves it.
  bool in_place = false;

  auto operator<=>(const CallFacts&) const = default;
};

/// The ranks of a node that launch kernels, each for itself or for all the ranks on its GPU.
struct Team {
  std::vector<int> actors;              ///< Local ranks, ascending.
  std::vector<std::vector<int>> served; ///< By actor; starts with the actor itself.
  std::vector<int> actor_of;            ///< By local rank: an index into `actors`.

  static Team of_every_rank(int node_size);
  static Team one_per_gpu(std::span<const int> gpu_of);

  [[nodiscard]] int size() const { return static_cast<int>(actors.size()); }
};

/// 0, 1, ... count - 1.
std::vector<int> first_ranks(int count);

} // namespace collgpu::hier
