#include "engine/communicator.h"

#include <algorithm>

namespace collgpu::engine {

using hier::Mapping;
using hier::Residence;

Communicator::Communicator(Process& process, Connections connections)
    : process_(process), connections_(std::move(connections)), control_(*connections_.control),
      waiter_(process.environment(), [this] { keep_watch(); }),
      plans_(hier::Planner(*connections_.hierarchy, connections_.algorithm, fits_kernel,
                           connections_.machine, process.environment().settings.tuning),
             *connections_.hierarchy, connections_.rank),
      executor_(control_, connections_.network.get()), host_scratch_ids_(control_.ranks(), -1) {
  bindings_.me = control_.me();
  bindings_.ranks.resize(control_.ranks());
}

hier::Choice Communicator::allreduce(const Call& call) {
  if (control_.has_failed()) {
    control_.leave();
    throw PeerFailed("a collective on this communicator has failed");
  }
  Holdings held;
  try {
    return run(call, held);
  } catch (const PeerFailed&) {
    fail(held, false);
    throw;
  } catch (const std::exception&) {
    fail(held, true);
    throw;
  }
}

hier::Choice Communicator::run(const Call& call, Holdings& held) {
  acquire(call, held);
  const hier::CallFacts facts = check_in(call, held);

  bindings_.reduction = call.reduction;
  bindings_.workspace = held.workspace.get();
  bindings_.input_gpu = held.input_gpu.get();
  bindings_.output_gpu = held.output_gpu.get();
  bindings_.ranks[bindings_.me].input = call.input.address;
  bindings_.ranks[bindings_.me].output = call.output.address;
  const Recipe* recipe = &plans_.find(facts, call.bytes);
  if (recipe->choice.uses_kernels() && !bind_for_kernels(*recipe, call, facts, held)) {
    recipe = &plans_.find({Residence::mixed}, call.bytes);
  }
  if (!recipe->choice.uses_kernels()) {
    drain_default_streams(held);
    bind_for_host(*recipe, held);
  } else if (recipe->plan.fused && held.shortcut == Shortcut::first_rank) {
    drain_default_streams(held); // It is not one-for-all after all.
    control_.first_objector(true, waiter_);
  } else if (recipe->choice.in_islands || recipe->plan.programs.size() > 1) {
    drain_default_streams(held); // It is more than one kernel.
  }
  bindings_.follows_default_stream = !held.drained;

  executor_.start(recipe->plan, bindings_);
  waiter_.until("the collective to complete", [&] { return executor_.progress(); });
  unmap_buffers(held);
  const uint64_t number = control_.finish_call();
  held.workspace->note_call(number);
  waiter_.until("the rank that acts for this one",
                [&] { return control_.has_finished(recipe->plan.served_by, number); });
  return recipe->choice;
}

void Communicator::acquire(const Call& call, Holdings& held) {
  held.workspace = process_.lease_workspace();
  held.workspace->hand_to(connections_.control, waiter_);
  held.input_gpu = process_.gpus().find(call.input);
  const bool same_place = call.input.on_device && call.output.on_device &&
                          call.input.context == call.output.context &&
                          call.input.ordinal == call.output.ordinal;
  held.output_gpu = same_place ? held.input_gpu : process_.gpus().find(call.output);
  if (held.input_gpu && held.input_gpu == held.output_gpu) {
    held.scratch = process_.lease_device_scratch(held.input_gpu,
                                                 held.workspace->queue(*held.input_gpu), waiter_);
  }
}

// Asking the driver whether the default stream is idle takes microseconds, and queueing a kernel
// behind it takes none. But a kernel that waits for a peer may then wait long, so it must not share
// its GPU with that peer, nor fill it.
Communicator::Shortcut Communicator::shortcut_for(const Call& call) const {
  if (!fabric_ || !fabric_->usable() || connections_.network ||
      call.bytes > hier::kShortCallBytes) {
    return Shortcut::none;
  }
  const std::vector<int>& gpu_of = fabric_->gpus().gpu_of;
  if (!fabric_->shares_gpus()) {
    return Shortcut::every_rank;
  }
  const bool one_gpu = std::all_of(gpu_of.begin(), gpu_of.end(), [](int gpu) { return gpu == 0; });
  return one_gpu && fabric_->mapping() == Mapping::cached ? Shortcut::first_rank : Shortcut::none;
}

void Communicator::drain_default_streams(Holdings& held) {
  if (std::exchange(held.drained, true)) {
    return;
  }
  for (const device::Gpu* gpu :
       {held.input_gpu.get(),
        held.output_gpu != held.input_gpu ? held.output_gpu.get() : nullptr}) {
    if (gpu != nullptr) {
      waiter_.until("work on the default stream", [&] { return gpu->default_stream_idle(); });
    }
  }
}

hier::CallFacts Communicator::check_in(const Call& call, Holdings& held) {
  held.shortcut = shortcut_for(call);
  if (held.shortcut == Shortcut::none ||
      (held.shortcut == Shortcut::first_rank && bindings_.me != 0)) {
    drain_default_streams(held);
  }
  CheckIn mine{.bytes = call.bytes,
               .input = {},
               .output = {},
               .host_scratch_id = held.workspace->scratch().id(),
               .scratch_generation = held.scratch ? held.scratch->generation() : 0,
               .stamp = held.scratch ? held.scratch->next_stamp : 0,
               .reduction = call.reduction,
               .has_device_buffer = held.input_gpu || held.output_gpu};
  if (held.scratch && fabric_ && fabric_->usable()) {
    // Ranks on separate GPUs map only outputs, and only for long messages.
    constexpr uint64_t kDirectBytes = 256 * hier::KiB;
    Exporter& exporter = held.scratch->exporter();
    if (fabric_->shares_gpus() ||
        (fabric_->mapping() == Mapping::cached && call.bytes >= kDirectBytes)) {
      mine.output = exporter.offer(*held.input_gpu, call.output, call.bytes);
      mine.input = fabric_->shares_gpus() ? exporter.offer(*held.input_gpu, call.input, call.bytes)
                                          : mine.output;
    }
  }
  control_.exchange(mine, check_ins_, waiter_);

  bool any_device = false;
  bool all_kernels = true;
  bool all_exported = true;
  bool all_reused = true;
  for (const CheckIn& theirs : check_ins_) {
    if (theirs.bytes != mine.bytes || theirs.reduction != mine.reduction) {
      throw std::runtime_error("the ranks passed different counts, datatypes or operators");
    }
    any_device |= theirs.has_device_buffer;
    all_kernels &= theirs.scratch_generation != 0;
    all_exported &= theirs.input.valid != 0 && theirs.output.valid != 0;
    all_reused &= theirs.output.offered_before != 0;
  }
  if (all_kernels && !fabric_is_current()) {
    fabric_.emplace(process_, *held.scratch, held.workspace->queue(*held.input_gpu), control_,
                    connections_.network != nullptr, waiter_);
    plans_.set_gpus(fabric_->gpus());
    return check_in(call, held); // Only now do we know whether to offer our buffers.
  }
  if (!all_kernels || !fabric_->usable()) {
    return {any_device ? Residence::mixed : Residence::host};
  }
  const Mapping mapping = all_exported ? fabric_->mapping() : Mapping::impossible;
  return {Residence::device, mapping == Mapping::cached && all_reused ? Mapping::reused : mapping};
}

bool Communicator::fabric_is_current() const {
  for (int rank = 0; fabric_ && rank < control_.ranks(); ++rank) {
    if (fabric_->generation(rank) != check_ins_[rank].scratch_generation) {
      return false;
    }
  }
  return fabric_.has_value();
}

bool Communicator::bind_for_kernels(const Recipe& recipe, const Call& call, hier::CallFacts facts,
                                    Holdings& held) {
  const std::shared_ptr<device::Gpu>& gpu = held.input_gpu;
  bindings_.kernel_gpu = gpu.get();
  bindings_.results_are_local =
      recipe.choice.network == nullptr && !recipe.choice.in_islands && !call.output.managed;
  bindings_.gpu_blocks = std::min(fabric_->gpus().gpu_blocks, fabric_->gpus().most_blocks);
  bindings_.device_memory = recipe.choice.gpudirect ? &*held.scratch->registration : nullptr;
  for (int rank = 0; rank < control_.ranks(); ++rank) {
    bindings_.ranks[rank].device_scratch = fabric_->scratch_address(rank);
  }
  if (recipe.plan.fused) {
    agree_on_stamp(recipe.plan, held);
  }
  // Islands meet in the host scratch of their first ranks, whichever those are.
  const bool host_lanes = recipe.choice.network != nullptr && !recipe.choice.gpudirect;
  const int lanes = recipe.choice.in_islands ? control_.ranks()
                    : host_lanes             ? recipe.choice.lanes
                                             : 0;
  if (!recipe.choice.delegates && !recipe.choice.direct() && lanes == 0) {
    return true;
  }

  attach_host_scratch(lanes);
  const std::string cause = recipe.plan.served_by != bindings_.me ? "" : failure_of([&] {
    for (int lane = 0; lane < lanes; ++lane) {
      RankMemory& memory = bindings_.ranks[lane];
      memory.host_scratch_for_kernels =
          gpu->pin(device::as_pointer(memory.host_scratch), Workspace::kScratchBytes);
    }
    held.unmaps = facts.mapping == Mapping::per_call && recipe.choice.delegates;
    Importer& importer = held.scratch->importer();
    for (int rank = 0; rank < control_.ranks(); ++rank) {
      const bool served = recipe.team.actor_of[rank] == recipe.team.actor_of[bindings_.me];
      RankMemory& memory = bindings_.ranks[rank];
      if (rank != bindings_.me && served) {
        memory.input = importer.map(gpu, fabric_->table(rank), check_ins_[rank].input, call.bytes);
      }
      if (rank != bindings_.me && (served || recipe.choice.direct())) {
        memory.output =
            importer.map(gpu, fabric_->table(rank), check_ins_[rank].output, call.bytes);
      }
    }
  });
  const int objector = control_.first_objector_of(recipe.team.actors, cause.empty(), waiter_);
  if (objector == bindings_.me) {
    process_.notice("no-mapping", cause);
  }
  if (objector != -1) {
    unmap_buffers(held);
  }
  return objector == -1;
}

void Communicator::bind_for_host(const Recipe& recipe, Holdings& held) {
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
  try_pin(held.input_gpu ? held.input_gpu.get() : held.output_gpu.get(), bindings_.me);
  for (int lane = 0; lane < recipe.choice.lanes; ++lane) {
    try_pin(held.output_gpu.get(), lane);
  }
}

void Communicator::attach_host_scratch(int ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    if (const int id = check_ins_[rank].host_scratch_id; id != host_scratch_ids_[rank]) {
      bindings_.ranks[rank].host_scratch =
          device::as_address(process_.segments().attach(id, Workspace::kScratchBytes).data());
      host_scratch_ids_[rank] = id;
    }
  }
}

// The scratch serves other communicators too, so only the highest stamp is new to every rank.
void Communicator::agree_on_stamp(const hier::Plan& plan, Holdings& held) {
  uint32_t stamp = 0;
  for (const CheckIn& theirs : check_ins_) {
    stamp = std::max(stamp, theirs.stamp);
  }
  if (stamp >= DeviceScratch::kLastStamp) {
    held.scratch->restart_stamps(held.workspace->queue(*held.input_gpu), waiter_);
    control_.first_objector(true, waiter_);
    stamp = held.scratch->next_stamp;
  }
  bindings_.stamp = stamp;
  held.scratch->next_stamp =
      stamp + static_cast<uint32_t>(plan.tiling.rounds()) * kernels::kStampsPerRound;
}

void Communicator::unmap_buffers(Holdings& held) {
  if (!std::exchange(held.unmaps, false)) {
    return;
  }
  for (int rank = 0; rank < control_.ranks(); ++rank) {
    held.scratch->importer().unmap(fabric_->table(rank), check_ins_[rank].input);
    held.scratch->importer().unmap(fabric_->table(rank), check_ins_[rank].output);
  }
}

void Communicator::keep_watch() {
  if (control_.has_failed() || (connections_.network && connections_.network->heard_of_failure())) {
    throw PeerFailed("the collective failed on another rank");
  }
  executor_.check_peers();
}

void Communicator::fail(Holdings& held, bool is_origin) {
  control_.declare_failure();
  executor_.abandon();
  unmap_buffers(held);
  control_.leave();
  if (is_origin && connections_.network) {
    connections_.network->announce_failure();
  }
  // A peer may be writing to our buffers, and the job may be killed as soon as we return.
  for (const Deadline deadline(std::chrono::seconds(5));
       !control_.is_quiet() && !deadline.passed();) {
    process_.environment().progress();
  }
  [[maybe_unused]] const void* retired = held.workspace.release();
  retired = held.scratch.release();
}

} // namespace collgpu::engine
