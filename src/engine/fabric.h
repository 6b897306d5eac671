// How the GPUs of a communicator's ranks on one node reach each other.
#pragma once

#include "engine/process.h"

namespace collgpu::engine {

/// Holds as long as every rank's device scratch keeps its generation.
class Fabric {
public:
  /// Collective over the node. Maps the scratch of every peer that the topology allows, and keeps
  /// the links on which a write is seen to arrive.
  Fabric(Process& process, DeviceScratch& scratch, device::Queue& queue, ControlBlock& control,
         bool spans_nodes, bool time_sliced, const Waiter& waiter);

  [[nodiscard]] bool usable() const { return usable_; }
  [[nodiscard]] const hier::NodeGpus& gpus() const { return gpus_; }
  [[nodiscard]] bool shares_gpus() const { return shares_gpus_; }
  /// The best that the node's ranks can do.
  [[nodiscard]] hier::Mapping mapping() const { return mapping_; }
  /// Whether that may improve, since some rank had not hooked its frees when this was made.
  [[nodiscard]] bool awaits_hooks() const { return awaits_hooks_; }
  /// Collective.
  void await_hooks(DeviceScratch& scratch, ControlBlock& control, const Waiter& waiter);

  [[nodiscard]] uint32_t generation(int rank) const { return members_[rank].generation; }
  [[nodiscard]] uint64_t scratch_address(int rank) const { return scratch_addresses_[rank]; }
  [[nodiscard]] ExportTable& table(int rank) const { return *tables_[rank]; }

private:
  struct Member {
    device::Uuid uuid;
    uint64_t token; ///< What its probe writes.
    Exported scratch;
    uint32_t generation;
    int table_id;
    int block_capacity;
    int cache_bytes;
    int job_ranks_on_node;
    bool under_mps;
  };

  void place_ranks(const Settings& settings);
  /// Collective. False, on all ranks, if a step fails on any.
  bool prove_links(Process& process, DeviceScratch& scratch, device::Queue& queue,
                   ControlBlock& control, const Waiter& waiter);
  /// Plans take every rank to have the links of the first rank on its GPU.
  [[nodiscard]] bool sharers_are_alike() const;
  void find_links(Process& process, const std::vector<device::BusId>& bus_ids);
  void map_scratch(Process& process, DeviceScratch& scratch);
  void write_probes(device::Queue& queue, const Waiter& waiter) const;
  void read_probes(device::Queue& queue, const Waiter& waiter);
  void cut_link(size_t rank, const std::string& cause);

  int me_;
  std::vector<hier::PeerLink> my_links_;
  std::string first_fault_; ///< Why a link that should work does not.
  std::vector<Member> members_;
  std::vector<uint64_t> arrived_; ///< The probes. A copy may land here after its wait has failed.
  std::vector<ExportTable*> tables_;
  std::vector<uint64_t> scratch_addresses_;
  hier::NodeGpus gpus_;
  hier::Mapping mapping_ = hier::Mapping::impossible;
  bool awaits_hooks_ = false;
  bool shares_gpus_ = false;
  bool usable_ = false;
};

} // namespace collgpu::engine
