#include "engine/binder.h"

namespace collgpu::engine {

using hier::Buffer;
using hier::Mapping;

Binder::Binder(Process& process, const Connections& connections, const Waiter& waiter,
               const std::optional<Fabric>& fabric, const std::vector<CheckIn>& check_ins,
               Bindings& bindings)
    : process_(process), connections_(connections), control_(*connections.control), waiter_(waiter),
      fabric_(fabric), check_ins_(check_ins), bindings_(bindings),
      host_scratch_ids_(control_.ranks(), -1) {
  bindings_.me = control_.me();
  bindings_.ranks.resize(control_.ranks());
  bindings_.most_blocks = process.environment().settings.most_blocks;
}

bool Binder::for_kernels(const Recipe& recipe, hier::CallFacts facts, Holdings& held) {
  const hier::Choice& choice = recipe.choice;
  device::Gpu& gpu = *held.scratch->gpu();
  bindings_.kernel_gpu = &gpu;
  bindings_.results_are_local =
      (recipe.plan.fused || (choice.node->actors == hier::Actors::one && !choice.spans_nodes())) &&
      !bindings_.call->output.lowest.managed;
  const hier::NodeGpus& gpus = fabric_->gpus();
  // In the background, the application's kernels get half of each multiprocessor.
  const int share = choice.delegates ? gpus.gpu_blocks : gpus.resident_blocks;
  bindings_.wave_blocks =
      std::min(facts.in_background ? std::max(1, share / 2) : gpus.gpu_blocks, gpus.most_blocks);
  bindings_.resident_blocks = gpus.resident_blocks;
  bindings_.device_memory = choice.gpudirect ? &*held.scratch->registration : nullptr;
  if (choice.gpudirect) {
    process_.context_of_messages = gpu.context();
  }
  for (int rank = 0; rank < control_.ranks(); ++rank) {
    bindings_.ranks[rank].device_scratch = fabric_->scratch_address(rank);
  }
  if (recipe.plan.fused) {
    agree_on_stamp(recipe.plan, held);
  }
  // Islands meet in the host scratch of their first ranks, and a route's lanes may be anywhere.
  const int lanes = choice.gpudirect                               ? 0
                    : choice.in_islands || choice.route != nullptr ? control_.ranks()
                    : choice.network != nullptr                    ? choice.lanes
                                                                   : 0;
  if (!choice.maps_buffers() && lanes == 0) {
    return true;
  }

  if (facts.packs && choice.maps_buffers()) {
    bindings_.directory.exchange_nests(*bindings_.call, control_, waiter_);
  }
  attach_host_scratch(lanes);
  const std::string cause = recipe.plan.served_by != bindings_.me ? "" : failure_of([&] {
    for (int lane = 0; lane < lanes; ++lane) {
      RankMemory& memory = bindings_.ranks[lane];
      memory.host_scratch_for_kernels =
          gpu.pin(device::as_pointer(memory.host_scratch), Workspace::kScratchBytes);
    }
    for (int channel = 0; bindings_.directory.has_nests() && channel < recipe.plan.tiling.channels;
         ++channel) {
      held.workspace->queue(gpu, channel).prepare_to_pack(false);
    }
    held.unmaps = facts.mapping == Mapping::per_call && choice.delegates;
    map_buffers(recipe, held);
  });
  const int objector = control_.first_objector_of(recipe.team.actors, cause.empty(), waiter_);
  if (objector == bindings_.me) {
    process_.notice("no-mapping", cause);
  }
  if (objector != -1) {
    release(held);
  }
  return objector == -1;
}

void Binder::map_buffers(const Recipe& recipe, Holdings& held) {
  const hier::Hierarchy& hierarchy = *connections_.hierarchy;
  const hier::Shape& shape = bindings_.call->shape;
  for (int peer = 0; peer < control_.ranks(); ++peer) {
    const bool served = recipe.team.actor_of[peer] == recipe.team.actor_of[bindings_.me];
    const int rank = hierarchy.rank_at(hierarchy.node_of(connections_.rank), peer);
    for (const Buffer buffer : {Buffer::input, Buffer::output}) {
      if (peer == bindings_.me || check_ins_[peer].lacks(buffer) ||
          !(served ||
            (buffer == Buffer::output ? recipe.choice.direct() : recipe.choice.reads_peers()))) {
        continue;
      }
      const uint64_t span = bindings_.directory.empty()
                                ? shape.blocks(buffer, rank, hierarchy.ranks()) * shape.bytes
                                : bindings_.directory.span(buffer, peer);
      bindings_.ranks[peer].sides[static_cast<size_t>(buffer)] = held.scratch->importer().map(
          held.scratch->gpu(), fabric_->table(peer), check_ins_[peer].exported(buffer), span);
    }
  }
}

void Binder::for_host(const Recipe& recipe, const hier::Shape& shape, Holdings& held) {
  bindings_.kernel_gpu = nullptr;
  bindings_.device_memory = nullptr;
  bindings_.time_sliced = fabric_ && fabric_->gpus().time_sliced;
  attach_host_scratch(control_.ranks());
  // Copies work on memory that is not pinned too, only slower.
  const auto try_pin = [&](device::Gpu* gpu, int rank) {
    if (gpu != nullptr) {
      failure_of([&] {
        gpu->pin(device::as_pointer(bindings_.ranks[rank].host_scratch), Workspace::kScratchBytes);
      });
    }
  };
  device::Gpu* either = held.input_gpu ? held.input_gpu.get() : held.output_gpu.get();
  try_pin(either, bindings_.me);
  const bool by_flows =
      shape.collective != hier::Collective::allreduce || recipe.choice.route != nullptr;
  for (int rank = 0; rank < (by_flows ? control_.ranks() : recipe.choice.lanes); ++rank) {
    try_pin(by_flows ? either : held.output_gpu.get(), rank);
  }
}

void Binder::attach_host_scratch(int ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (const int id = check_ins_[rank].host_scratch_id; id != host_scratch_ids_[rank]) {
      bindings_.ranks[rank].host_scratch =
          device::as_address(process_.segments().attach(id, Workspace::kScratchBytes).data());
      host_scratch_ids_[rank] = id;
    }
  }
}

// The scratch serves other communicators too, so only the highest stamp is new to every rank.
void Binder::agree_on_stamp(const hier::Plan& plan, Holdings& held) {
  uint32_t stamp = 0;
  for (const CheckIn& theirs : check_ins_) {
    stamp = std::max(stamp, theirs.stamp);
  }
  if (stamp >= DeviceScratch::kLastStamp) {
    held.scratch->restart_stamps(held.workspace->queue(*held.scratch->gpu()), waiter_);
    control_.first_objector(true, waiter_);
    stamp = held.scratch->next_stamp;
  }
  bindings_.stamp = stamp;
  held.scratch->next_stamp =
      stamp + static_cast<uint32_t>(plan.tiling.rounds()) * kernels::kStampsPerRound;
}

void Binder::release(Holdings& held) {
  if (std::exchange(bindings_.device_memory, nullptr) != nullptr) {
    process_.context_of_messages = nullptr;
  }
  if (!std::exchange(held.unmaps, false)) {
    return;
  }
  for (int rank = 0; rank < control_.ranks(); ++rank) {
    for (const Buffer buffer : {Buffer::input, Buffer::output}) {
      if (!check_ins_[rank].lacks(buffer)) {
        held.scratch->importer().unmap(fabric_->table(rank), check_ins_[rank].exported(buffer));
      }
    }
  }
}

} // namespace collgpu::engine
