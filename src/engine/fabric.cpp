#include "engine/fabric.h"

#include "device/range.h"
#include "hier/link_graph.h"

#include <algorithm>
#include <limits>
#include <random>

namespace collgpu::engine {
namespace {

/// Rank r's probe lands in word r of each rank's plain scratch, and starts from the word after all.
uint64_t probe_address(uint64_t scratch, size_t word) {
  return scratch + DeviceScratch::kPlainOffset + word * sizeof(uint64_t);
}

} // namespace

Fabric::Fabric(Process& process, DeviceScratch& scratch, device::Queue& queue,
               ControlBlock& control, bool spans_nodes, bool time_sliced, const Waiter& waiter)
    : me_(control.me()), my_links_(control.ranks()) {
  const device::Range range("prove links");
  const device::Gpu& gpu = *scratch.gpu();
  control.exchange(Member{gpu.uuid(), process_key() + std::random_device{}(), scratch.exported(),
                          scratch.generation(), scratch.table_id(), gpu.block_capacity(),
                          gpu.cache_bytes(), process.environment().job_ranks_on_node,
                          gpu.under_mps()},
                   members_, waiter);
  gpus_.time_sliced = time_sliced;
  place_ranks(process.environment().settings);

  usable_ = prove_links(process, scratch, queue, control, waiter) && sharers_are_alike();
  if (usable_ && spans_nodes) {
    process.register_with_network(scratch);
    gpus_.gpudirect = control.first_objector(scratch.registration.has_value(), waiter) == -1;
  }

  if (usable_ && control.ranks() > 1) {
    failure_of([&] { scratch.exporter().listen_for_frees(); });
    mapping_ = hier::Mapping::per_call;
    awaits_hooks_ = true;
    if (control.first_objector(!scratch.exporter().is_installing_hook(), waiter) == -1) {
      await_hooks(scratch, control, waiter);
    }
  }
}

void Fabric::await_hooks(DeviceScratch& scratch, ControlBlock& control, const Waiter& waiter) {
  waiter.until("UCX to hook cudaFree", [&] { return !scratch.exporter().is_installing_hook(); });
  bool hears = false;
  failure_of([&] { hears = scratch.exporter().hears_of_frees(*scratch.gpu()); });
  mapping_ = control.first_objector(hears, waiter) == -1 ? hier::Mapping::cached : mapping_;
  awaits_hooks_ = false;
}

bool Fabric::prove_links(Process& process, DeviceScratch& scratch, device::Queue& queue,
                         ControlBlock& control, const Waiter& waiter) {
  std::vector<device::BusId> bus_ids;
  control.exchange(scratch.gpu()->bus_id(), bus_ids, waiter);

  // True if no rank has a cause. Otherwise the lowest that has one tells the user.
  const auto all_well = [&](const std::string& cause) {
    const int objector = control.first_objector(cause.empty(), waiter);
    if (objector == me_) {
      process.notice("no-peer-access", cause);
    }
    return objector == -1;
  };
  const auto connect = [&] {
    find_links(process, bus_ids);
    map_scratch(process, scratch);
  };
  if (!all_well(failure_of(connect)) ||
      !all_well(failure_of([&] { write_probes(queue, waiter); }))) {
    return false;
  }
  // A rank that could not map a peer has written nothing there, and that is no lost write.
  gpus_.links = control.exchange_rows(my_links_, waiter);
  if (!all_well(failure_of([&] { read_probes(queue, waiter); }))) {
    return false;
  }
  gpus_.links = control.exchange_rows(my_links_, waiter);
  hier::lay_out(gpus_);
  // On a partial mesh, pairs without peer access are normal and rings go round them.
  if (gpus_.islands() > 1 &&
      (gpus_.rings.empty() || gpus_.link(0, 1).kind == hier::LinkKind::pcie)) {
    all_well(first_fault_);
  }
  return true;
}

bool Fabric::sharers_are_alike() const {
  const std::vector<int> ranks = hier::first_ranks(static_cast<int>(members_.size()));
  for (const int from : ranks) {
    for (const int to : ranks) {
      if (gpus_.link(from, to).kind != gpus_.link(gpus_.gpu_of[from], gpus_.gpu_of[to]).kind) {
        return false;
      }
    }
  }
  return true;
}

void Fabric::place_ranks(const Settings& settings) {
  const auto ranks = static_cast<int>(members_.size());
  gpus_.resident_blocks = gpus_.gpu_blocks = std::numeric_limits<int>::max();
  gpus_.cache_bytes = std::numeric_limits<uint64_t>::max();
  for (const Member& member : members_) {
    const auto same_gpu = [&](const Member& other) { return other.uuid == member.uuid; };
    const auto sharers =
        static_cast<int>(std::count_if(members_.begin(), members_.end(), same_gpu));
    gpus_.gpu_of.push_back(static_cast<int>(
        std::find_if(members_.begin(), members_.end(), same_gpu) - members_.begin()));
    shares_gpus_ |= sharers > 1;
    // Under MPS, kernels that wait must leave room for those of every process that might be on the
    // GPU, in this communicator or not. Without it each has the GPU to itself in turn.
    const int outsiders = std::max(0, member.job_ranks_on_node - ranks);
    const int share = member.block_capacity / (member.under_mps ? sharers + outsiders : 1);
    gpus_.resident_blocks = std::min(gpus_.resident_blocks, std::max(1, share));
    gpus_.cache_bytes = std::min<uint64_t>(gpus_.cache_bytes,
                                           member.cache_bytes / (member.under_mps ? sharers : 1));
    gpus_.gpu_blocks = std::min(gpus_.gpu_blocks, member.block_capacity);
  }
  gpus_.most_blocks = settings.most_blocks != 0 ? settings.most_blocks : gpus_.gpu_blocks;
  if (settings.separate_gpus && !gpus_.time_sliced) {
    gpus_.gpu_of = hier::first_ranks(ranks);
    shares_gpus_ = false;
  }
}

void Fabric::find_links(Process& process, const std::vector<device::BusId>& bus_ids) {
  const hier::Distance limit = process.environment().settings.p2p_distance;
  for (size_t rank = 0; rank < members_.size(); ++rank) {
    if (members_[rank].uuid == members_[me_].uuid) {
      continue;
    }
    // GPUs that hwloc cannot see are taken to be well connected, and left to the probe.
    const hier::Topology& topology = process.topology();
    const std::optional<int> from = topology.find_gpu(bus_ids[me_].data());
    const std::optional<int> to = topology.find_gpu(bus_ids[rank].data());
    if (from && to && from != to) {
      my_links_[rank] = topology.link(*from, *to, limit);
    } else if (limit == hier::Distance::none) {
      cut_link(rank, "");
    }
  }
}

void Fabric::cut_link(size_t rank, const std::string& cause) {
  my_links_[rank] = {hier::LinkKind::none, 0};
  first_fault_ = first_fault_.empty() ? cause : first_fault_;
}

void Fabric::map_scratch(Process& process, DeviceScratch& scratch) {
  if (members_.size() > kernels::kMaxNodeRanks) {
    throw std::runtime_error("kernels serve at most " + std::to_string(kernels::kMaxNodeRanks) +
                             " ranks on a node");
  }
  if (members_.size() > 1 && scratch.exported().valid == 0) {
    throw std::runtime_error("cuIpcGetMemHandle failed");
  }
  scratch_addresses_.resize(members_.size());
  scratch_addresses_[me_] = scratch.address();
  for (size_t rank = 0; rank < members_.size(); ++rank) {
    const Member& member = members_[rank];
    ExportTable& table = *tables_.emplace_back(
        process.segments().attach(member.table_id, sizeof(ExportTable)).data<ExportTable>());
    if (&member == &members_[me_] || my_links_[rank].kind == hier::LinkKind::none ||
        member.scratch.valid == 0) {
      continue;
    }
    scratch.exporter().add_peer(table);
    // This also fails once a GPU has as many peers as it can take, which splits the island.
    const std::string cause = failure_of([&] {
      scratch_addresses_[rank] =
          scratch.importer().map(scratch.gpu(), table, member.scratch, DeviceScratch::kBytes);
    });
    if (!cause.empty()) {
      cut_link(rank, cause);
    }
  }
}

void Fabric::write_probes(device::Queue& queue, const Waiter& waiter) const {
  constexpr size_t kBytes = sizeof(uint64_t);
  std::vector<uint64_t> operands{probe_address(scratch_addresses_[me_], members_.size())};
  queue.copy(operands[0], device::as_address(&members_[me_].token), {kBytes});
  for (const uint64_t scratch : scratch_addresses_) {
    if (scratch != 0) {
      operands.push_back(probe_address(scratch, me_));
    }
  }
  kernels::LaunchWriter writer;
  writer.begin({}, kBytes, kBytes, 1);
  writer.add_move(kBytes, kBytes, 1, operands);
  writer.end(scratch_addresses_[me_] + DeviceScratch::kCountersOffset, false);
  queue.launch(writer);
  waiter.until("the GPU", [&] { return queue.done(); });
}

void Fabric::read_probes(device::Queue& queue, const Waiter& waiter) {
  arrived_.resize(members_.size());
  queue.copy(device::as_address(arrived_.data()), probe_address(scratch_addresses_[me_], 0),
             {arrived_.size() * sizeof(uint64_t)});
  waiter.until("the GPU", [&] { return queue.done(); });
  for (size_t rank = 0; rank < members_.size(); ++rank) {
    if (gpus_.link(static_cast<int>(rank), me_).kind != hier::LinkKind::none &&
        arrived_[rank] != members_[rank].token) {
      cut_link(rank, "a write from the GPU of local rank " + std::to_string(rank) +
                         " to that of local rank " + std::to_string(me_) + " was lost");
    }
  }
}

} // namespace collgpu::engine
