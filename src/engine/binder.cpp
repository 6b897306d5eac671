#include "engine/binder.h"

#include "device/range.h"

namespace collgpu::engine {

using hier::Buffer;
using hier::Mapping;

Binder::Binder(Process& process, const Connections& connections, const Waiter& waiter,
               PlanCache& plans, const CheckInDesk& desk)
    : process_(process), connections_(connections), control_(*connections.control), waiter_(waiter),
      plans_(plans), desk_(desk), fabric_(desk.fabric()), check_ins_(desk.check_ins()),
      host_scratch_ids_(control_.ranks(), -1) {
  bindings_.me = control_.me();
  bindings_.ranks.resize(control_.ranks());
  bindings_.most_blocks = process.environment().settings.most_blocks;
}

std::shared_ptr<const Recipe> Binder::bind(const Call& call, const NodeCall& node, Holdings& held) {
  const device::Range range("plan and map");
  bindings_.call = &call;
  bindings_.workspace = held.workspace.get();
  bindings_.gpus = {held.gpus[0].get(), held.gpus[1].get()};
  bindings_.default_streams = held.default_streams;
  bindings_.time_sliced = desk_.sharing().is_time_sliced();
  bindings_.copying_gpu = nullptr;
  bindings_.directory.clear();
  const bool may_map_gaps = node.facts.packs && node.facts.mapping != Mapping::impossible;
  if ((!node.all_regular || may_map_gaps) && !connections_.network) {
    bindings_.directory.exchange(call, node.facts.in_place, control_, waiter_);
  }

  std::shared_ptr<const Recipe> recipe = plans_.find(node.facts, node.shape);
  if (recipe->choice.uses_kernels()) {
    // A detour depends on the clock, so it must not change the order of a sum.
    const bool makes_detour =
        node.makes_detour && !recipe->choice.sums_in_groups(recipe->team.size());
    if (!makes_detour && for_kernels(*recipe, node.facts, held)) {
      order_kernels(*recipe, node, held);
      bindings_.launches_early = recipe->choice.launches_early(recipe->plan, bindings_.time_sliced);
      return recipe;
    }
    bindings_.directory.forget_nests();
    hier::CallFacts facts = node.facts;
    facts.residence = hier::Residence::mixed;
    facts.mapping = Mapping::impossible;
    recipe = plans_.find(facts, node.shape);
  }
  for_host(*recipe, node, held);
  bindings_.launches_early = bindings_.copying_gpu != nullptr &&
                             recipe->choice.launches_early(recipe->plan, bindings_.time_sliced);
  return recipe;
}

void Binder::order_kernels(const Recipe& recipe, const NodeCall& node, Holdings& held) {
  const hier::Plan& plan = recipe.plan;
  // Peers take a signal for leave to write to the output, and the pack kernel has its own stream.
  const bool can_follow =
      plan.fused ? plan.programs.size() == 1
                 : plan.tiling.tiles() == 1 && !recipe.choice.direct() && !node.facts.packs;
  if (plan.fused && held.shortcut == Shortcut::first_rank && !check_ins_[0].has_drained) {
    held.default_streams->drain(waiter_); // It is not one-for-all after all.
    control_.first_objector(true, waiter_);
  } else if (!is_short(node) || !can_follow) {
    held.default_streams->drain(waiter_);
  }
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
  const int share =
      choice.has_one_actor_a_gpu(bindings_.call->shape) ? gpus.gpu_blocks : gpus.resident_blocks;
  bindings_.wave_blocks =
      std::min(facts.in_background ? std::max(1, share / 2) : gpus.gpu_blocks, gpus.most_blocks);
  // Blocks that take turns leave no room for other kernels, and slow down stores round padding.
  bindings_.queues_blocks = !facts.in_background && bindings_.most_blocks == 0 &&
                            gap_in(bindings_.call->reduction.type).bytes == 0;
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
      pin_host_scratch(gpu, lane);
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

void Binder::for_host(const Recipe& recipe, const NodeCall& node, Holdings& held) {
  bindings_.kernel_gpu = nullptr;
  bindings_.device_memory = nullptr;
  attach_host_scratch(control_.ranks());
  device::Gpu* gpu = held.either_gpu().get();
  if (gpu == nullptr) {
    return;
  }
  // Other collectives may copy straight between a user's buffers, of which one may be pageable.
  const Call& call = *bindings_.call;
  const bool spares_pageable_memory = (call.input.suits_kernels && call.output.suits_kernels) ||
                                      node.shape.collective == hier::Collective::allreduce;
  const bool gpu_can_copy_alone = pin_for_copies(recipe, node, held) && spares_pageable_memory &&
                                  !held.has_two_gpus() && !bindings_.time_sliced;
  // The CPU would read an input on the host before any copy has ended.
  if (!gpu_can_copy_alone || !call.input.suits_kernels || node.facts.packs || !is_short(node) ||
      recipe.plan.tiling.tiles() > 1) {
    held.default_streams->drain(waiter_);
  }
  if (gpu_can_copy_alone && !node.makes_detour && desk_.trusts_kernels() &&
      gpu->try_to_load_kernels()) {
    let_kernels_copy(*gpu, held);
  }
}

bool Binder::pin_for_copies(const Recipe& recipe, const NodeCall& node, const Holdings& held) {
  bool all_pinned = true;
  const auto try_pin = [&](device::Gpu* gpu, int rank) {
    all_pinned &= gpu == nullptr || failure_of([&] { pin_host_scratch(*gpu, rank); }).empty();
  };
  device::Gpu* either = held.either_gpu().get();
  try_pin(either, bindings_.me);
  const bool by_flows =
      node.shape.collective != hier::Collective::allreduce || recipe.choice.route != nullptr;
  for (int rank = 0; rank < (by_flows ? control_.ranks() : recipe.choice.lanes); ++rank) {
    try_pin(by_flows ? either : held.gpus[1].get(), rank);
  }
  return all_pinned;
}

void Binder::let_kernels_copy(device::Gpu& gpu, const Holdings& held) {
  bindings_.copying_gpu = &gpu;
  bindings_.gpu_sharers =
      process_.environment().settings.separate_gpus ? 1 : desk_.sharing().most_ranks();
  bindings_.results_are_local = false;
  bindings_.queues_blocks = false;
  bindings_.wave_blocks = 1; // Several need a counter in the device scratch.
  if (held.scratch) {
    bindings_.ranks[bindings_.me].device_scratch = held.scratch->address();
    const int blocks = gpu.block_capacity() / 2;
    bindings_.wave_blocks =
        bindings_.most_blocks != 0 ? std::min(blocks, bindings_.most_blocks) : blocks;
  }
}

void Binder::pin_host_scratch(device::Gpu& gpu, int rank) {
  RankMemory& memory = bindings_.ranks[rank];
  memory.host_scratch_for_kernels =
      gpu.pin(device::as_pointer(memory.host_scratch), Workspace::kScratchBytes);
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
