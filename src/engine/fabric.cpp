#include "engine/fabric.h"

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
               ControlBlock& control, const Waiter& waiter) {
  const device::Gpu& gpu = *scratch.gpu();
  const int me = control.me();
  control.exchange(Member{gpu.uuid(), process_key() + std::random_device{}(), scratch.exported(),
                          scratch.generation(), scratch.table_id(), gpu.block_capacity(),
                          gpu.cache_bytes(), process.environment().job_ranks_on_node,
                          gpu.under_mps()},
                   members_, waiter);
  place_ranks(process.environment().settings);

  const auto succeeds_everywhere = [&](auto step) {
    const std::string cause = failure_of(step);
    const int objector = control.first_objector(cause.empty(), waiter);
    if (objector == me) {
      process.notice("no-peer-access", cause);
    }
    return objector == -1;
  };
  usable_ = succeeds_everywhere([&] { map_scratch(process, scratch, me); }) &&
            succeeds_everywhere([&] { write_probes(queue, me, waiter); }) &&
            succeeds_everywhere([&] { read_probes(queue, me, waiter); });

  if (usable_ && control.ranks() > 1) {
    const bool all_hear =
        control.first_objector(scratch.exporter().hears_of_frees(gpu), waiter) == -1;
    mapping_ = all_hear ? hier::Mapping::cached : hier::Mapping::per_call;
  }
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
    gpus_.time_sliced |= sharers > 1 && !member.under_mps;
    // Under MPS, kernels that wait must leave room for those of every process that might be on the
    // GPU, in this communicator or not. Without it each has the GPU to itself in turn.
    const int outsiders = std::max(0, member.job_ranks_on_node - ranks);
    const int share = member.block_capacity / (member.under_mps ? sharers + outsiders : 1);
    gpus_.resident_blocks = std::min(gpus_.resident_blocks, std::max(1, share));
    gpus_.cache_bytes = std::min<uint64_t>(gpus_.cache_bytes,
                                           member.cache_bytes / (member.under_mps ? sharers : 1));
    gpus_.gpu_blocks = std::min(gpus_.gpu_blocks, member.block_capacity);
  }
  if (settings.separate_gpus && !gpus_.time_sliced) {
    gpus_.gpu_of = hier::first_ranks(ranks);
    shares_gpus_ = false;
  }
}

void Fabric::map_scratch(Process& process, DeviceScratch& scratch, int me) {
  if (members_.size() > kernels::kMaxNodeRanks) {
    throw std::runtime_error("kernels serve at most " + std::to_string(kernels::kMaxNodeRanks) +
                             " ranks on a node");
  }
  for (const Member& member : members_) {
    ExportTable& table = *tables_.emplace_back(
        process.segments().attach(member.table_id, sizeof(ExportTable)).data<ExportTable>());
    if (&member == &members_[me]) {
      scratch_addresses_.push_back(scratch.address());
      continue;
    }
    scratch.exporter().add_peer(table);
    if (member.scratch.valid == 0) {
      throw std::runtime_error("cuIpcGetMemHandle failed on another rank");
    }
    scratch_addresses_.push_back(
        scratch.importer().map(scratch.gpu(), table, member.scratch, DeviceScratch::kBytes));
  }
}

void Fabric::write_probes(device::Queue& queue, int me, const Waiter& waiter) const {
  constexpr size_t kBytes = sizeof(uint64_t);
  std::vector<uint64_t> operands{probe_address(scratch_addresses_[me], members_.size())};
  queue.copy(operands[0], device::as_address(&members_[me].token), {kBytes});
  for (const uint64_t scratch : scratch_addresses_) {
    operands.push_back(probe_address(scratch, me));
  }
  kernels::LaunchWriter writer;
  writer.begin({}, kBytes, kBytes, 1);
  writer.add_move(kBytes, kBytes, 1, operands);
  writer.end(scratch_addresses_[me] + DeviceScratch::kCountersOffset, false);
  queue.launch(writer);
  waiter.until("the GPU", [&] { return queue.done(); });
}

void Fabric::read_probes(device::Queue& queue, int me, const Waiter& waiter) const {
  std::vector<uint64_t> arrived(members_.size());
  queue.copy(device::as_address(arrived.data()), probe_address(scratch_addresses_[me], 0),
             {arrived.size() * sizeof(uint64_t)});
  waiter.until("the GPU", [&] { return queue.done(); });
  for (size_t rank = 0; rank < members_.size(); ++rank) {
    if (arrived[rank] != members_[rank].token) {
      throw std::runtime_error("a write from the GPU of local rank " + std::to_string(rank) +
                               " to that of local rank " + std::to_string(me) + " was lost");
    }
  }
}

} // namespace collgpu::engine
