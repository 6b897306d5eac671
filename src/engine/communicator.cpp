#include "engine/communicator.h"

#include "device/range.h"

#include <algorithm>

namespace collgpu::engine {

using hier::Mapping;
using hier::Residence;

Communicator::Communicator(Process& process, Connections connections, const Waiter& waiter,
                           const std::atomic<int>& alarm)
    : process_(process), connections_(std::move(connections)), control_(*connections_.control),
      alarm_(alarm), heedless_waiter_(waiter), waiter_(waiter, [this] { keep_watch(); }),
      narration_(process.environment(), *connections_.hierarchy, connections_.rank),
      plans_(*connections_.hierarchy, connections_.rank, connections_.algorithm,
             connections_.machine, process.environment().settings.tuning, narration_),
      executor_(control_, connections_.network.get()),
      binder_(process, connections_, waiter_, fabric_, check_ins_, bindings_) {
  narration_.tell_of_nodes();
}

template <class Work> auto Communicator::guarded(Work work) {
  Holdings held;
  std::exception_ptr failure;
  try {
    require_no_failure();
    return work(held);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  fail(held); // It waits, which a fiber must not do within a handler.
  std::rethrow_exception(failure);
}

std::shared_ptr<const Recipe> Communicator::run(const Call& call) {
  return guarded([&](Holdings& held) { return run(call, held); });
}

void Communicator::give_up() {
  Holdings none;
  fail(none);
}

void Communicator::await(std::span<const device::Mark> marks) {
  guarded([&](Holdings&) { wait_for(marks, waiter_); });
}

void Communicator::meet() {
  guarded([&](Holdings&) { control_.first_objector(true, waiter_); });
}

std::pair<uint64_t, uint64_t> Communicator::range_of(uint64_t value) {
  std::vector<uint64_t> values;
  guarded([&](Holdings&) { control_.exchange(value, values, waiter_); });
  const auto [least, greatest] = std::minmax_element(values.begin(), values.end());
  std::array bounds{~*least, *greatest};
  if (connections_.network) {
    const uint64_t address = device::as_address(bounds.data());
    const Side side{.lowest = {address},
                    .span = sizeof bounds,
                    .suits_kernels = false,
                    .blocks = 1,
                    .first = {address, sizeof bounds}};
    run({{.bytes = sizeof bounds}, {kernels::Type::uint64, kernels::Operator::max}, side, side});
  }
  return {~bounds[0], bounds[1]};
}

std::shared_ptr<const Recipe> Communicator::run(const Call& call, Holdings& held) {
  check_lengths(call, connections_.rank);
  acquire(call, held);
  const NodeCall node = check_in(call, held);
  Network* network = connections_.network.get();
  if (network != nullptr) {
    network->begin(call);
  }
  std::shared_ptr<const Recipe> recipe = one_shot_if_enclosed(call, node);
  if (recipe) {
    reduce_enclosed(call, check_ins_);
  } else if (node.shape.bytes != 0) {
    const bool may_have_spare_room = network != nullptr && call.shape.ragged;
    if (may_have_spare_room) {
      fitted_ = without_spare_room(call, *connections_.hierarchy, connections_.rank,
                                   network->learn_lengths(call, waiter_), control_, waiter_);
    }
    recipe = bind(may_have_spare_room ? fitted_ : call, node, held);
    const device::Range range([&] { return recipe->choice.name(); });
    executor_.start(recipe->plan, bindings_);
    waiter_.until("the collective to complete", [&] {
      const bool is_done = executor_.progress();
      if (waiter_.in_background() && (is_done || executor_.is_busy())) {
        process_.background().note_under_way(executor_.has_later_waves());
      }
      return is_done;
    });
    binder_.release(held);
  }
  const uint64_t number = control_.finish_call();
  held.workspace->note_call(number);
  if (recipe) {
    // The next user of our host scratch waits for the node's ranks. That is safe only if they in
    // turn wait for no other node, which the end of an allreduce shows and a route's does not.
    waiter_.shortly_until("the ranks of the node that work for this one", [&] {
      return recipe->choice.route != nullptr
                 ? control_.all_finished(number)
                 : control_.has_finished(recipe->plan.served_by, number);
    });
  }
  // After a failure, peers may have reused the memory that we were still reading.
  std::atomic_thread_fence(std::memory_order_acquire);
  if (control_.has_failed()) {
    throw PeerFailed();
  }
  return recipe;
}

std::shared_ptr<const Recipe> Communicator::one_shot_if_enclosed(const Call& call,
                                                                 const NodeCall& node) {
  if (connections_.network || node.facts.residence != Residence::host || !is_enclosed(call)) {
    return nullptr;
  }
  std::shared_ptr<const Recipe> recipe = plans_.find(node.facts, node.shape);
  return recipe->choice.node->name == "one_shot" ? recipe : nullptr;
}

void Communicator::acquire(const Call& call, Holdings& held) {
  held.workspace = process_.lease_workspace();
  held.workspace->hand_to(connections_.control, waiter_);
  held.drained = waiter_.in_background(); // The request has waited for what came before it.
  const device::Pointer& input = call.input.lowest;
  const device::Pointer& output = call.output.lowest;
  held.input_gpu = process_.gpus().find(input);
  const bool same_place = input.on_device && output.on_device && input.context == output.context &&
                          input.ordinal == output.ordinal;
  held.output_gpu = same_place ? held.input_gpu : process_.gpus().find(output);

  const std::shared_ptr<device::Gpu>& gpu = held.input_gpu ? held.input_gpu : held.output_gpu;
  if (!call.input.suits_kernels || !call.output.suits_kernels ||
      (held.output_gpu && held.output_gpu != gpu) ||
      call.reduction.type == kernels::Type::long_double) {
    return;
  }
  held.scratch = gpu ? process_.lease_device_scratch(gpu, held.workspace->queue(*gpu), waiter_)
                     : process_.lease_existing_device_scratch();
}

// Asking the driver whether the default stream is idle takes microseconds, and queueing a kernel
// behind it takes none. But a kernel that waits for a peer may then wait long, so it must not share
// its GPU with that peer, nor fill it.
Shortcut Communicator::shortcut_for(const Call& call) const {
  if (!fabric_ || !fabric_->usable() || connections_.network || waiter_.in_background() ||
      (!call.shape.ragged && call.shape.volume(control_.ranks()) > hier::kShortCallBytes)) {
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

// Between separate GPUs, a short call gains from mappings only if it cannot send packets.
bool Communicator::gains_from_mapping(uint64_t bytes) const {
  return fabric_->shares_gpus() || waiter_.in_background() || bytes >= hier::kMappedCallBytes;
}

void Communicator::offer_buffers(const Call& call, const Holdings& held, CheckIn& mine) const {
  const bool shares = fabric_->shares_gpus();
  const uint64_t bytes = call.shape.ragged ? std::max(call.input.span, call.output.span)
                                           : call.shape.volume(connections_.hierarchy->ranks());
  mine.lacks_output = call.output.span == 0;
  mine.lacks_input = call.input.span == 0 || !(shares || call.shape.reduces());
  // Short runs would waste a link between GPUs.
  const bool is_reachable =
      !mine.packs || (!connections_.network && BlockDirectory::can_describe(call.input, 1) &&
                      BlockDirectory::can_describe(call.output, shares ? 1 : 64));
  if (!is_reachable) {
    mine.lacks_output = false; // So that no rank maps anything.
  }
  if (!is_reachable || !gains_from_mapping(bytes) ||
      (!shares && fabric_->mapping() != Mapping::cached)) {
    return;
  }
  const auto offer = [&](const Side& side) {
    return side.in_one_allocation
               ? held.scratch->exporter().offer(*held.scratch->gpu(), side.lowest, side.span)
               : Exported{};
  };
  // The output comes first, so that it does not count as used before for sharing its allocation.
  const Exported output = mine.lacks_output ? Exported{} : offer(call.output);
  mine.places = {mine.lacks_input ? Exported{} : offer(call.input), output};
}

NodeCall Communicator::check_in(const Call& call, Holdings& held) {
  const device::Range range("check in");
  held.shortcut = shortcut_for(call);
  CheckIn mine{.bytes = call.shape.bytes,
               .places = {},
               .host_scratch_id = held.workspace->scratch().id(),
               .scratch_generation = held.scratch ? held.scratch->generation() : 0,
               .stamp = held.scratch ? held.scratch->next_stamp : 0,
               .root = call.shape.root,
               .reduction = call.reduction,
               .collective = call.shape.collective,
               .has_device_buffer = call.has_device_buffer(),
               .lacks_input = false,
               .lacks_output = false,
               .packs = call.input.packs || call.output.packs,
               .is_regular =
                   !call.shape.ragged && call.input.is_regular() && call.output.is_regular(),
               .in_place = call.in_place,
               .has_drained = false};
  if (held.scratch && fabric_ && fabric_->usable()) {
    offer_buffers(call, held, mine);
  } else if (is_enclosed(call)) {
    std::memcpy(static_cast<void*>(&mine.places), device::as_pointer(call.input.first.address),
                call.shape.bytes);
  }
  const bool may_act_for_all =
      bindings_.me == 0 &&
      (mine.lacks_output || mine.exported(hier::Buffer::output).offered_before != 0);
  if (held.shortcut == Shortcut::none ||
      (held.shortcut == Shortcut::first_rank && !may_act_for_all)) {
    drain_default_streams(held);
  }
  mine.has_drained = held.drained;
  control_.exchange(mine, check_ins_, waiter_);
  // A rank that has given up waiting for this one may have freed the buffers that it offered.
  if (held.scratch && control_.failed_before_arrival()) {
    throw PeerFailed();
  }

  NodeCall node(call, check_ins_);
  node.facts.in_background = waiter_.in_background();
  if (node.all_use_kernels && !fabric_is_current()) {
    fabric_.emplace(process_, *held.scratch, held.workspace->queue(*held.scratch->gpu()), control_,
                    connections_.network != nullptr, waiter_);
    plans_.set_gpus(fabric_->gpus());
    narration_.tell_of_gpus(*fabric_);
    held.made_fabric = true;
    return check_in(call, held); // Only now do we know whether to offer our buffers.
  }
  // The switch follows the calls and not the clock, so that every run takes the same paths.
  if (node.all_use_kernels && fabric_->awaits_hooks() && !held.made_fabric &&
      gains_from_mapping(node.shape.volume(connections_.hierarchy->ranks()))) {
    fabric_->await_hooks(*held.scratch, control_, waiter_);
    narration_.tell_of_gpus(*fabric_);
    return check_in(call, held);
  }
  bindings_.directory.clear();
  if ((!node.all_regular || node.facts.packs) && !connections_.network) {
    bindings_.directory.exchange(call, node.facts.in_place, control_, waiter_);
  }
  if (node.all_use_kernels && fabric_->usable()) {
    const bool blocks_are_known = !connections_.network || (node.all_regular && !node.facts.packs);
    node.facts.residence = Residence::device;
    node.facts.mapping = blocks_are_known ? node.mapping(fabric_->mapping(), fabric_->shares_gpus())
                                          : Mapping::impossible;
  }
  return node;
}

bool Communicator::fabric_is_current() const {
  for (int rank = 0; fabric_ && rank < control_.ranks(); ++rank) {
    if (fabric_->generation(rank) != check_ins_[rank].scratch_generation) {
      return false;
    }
  }
  return fabric_.has_value();
}

std::shared_ptr<const Recipe> Communicator::bind(const Call& call, const NodeCall& node,
                                                 Holdings& held) {
  const device::Range range("plan and map");
  bindings_.call = &call;
  bindings_.workspace = held.workspace.get();
  bindings_.input_gpu = held.input_gpu.get();
  bindings_.output_gpu = held.output_gpu.get();
  hier::CallFacts facts = node.facts;
  std::shared_ptr<const Recipe> recipe = plans_.find(facts, node.shape);
  if (recipe->choice.uses_kernels() && !binder_.for_kernels(*recipe, facts, held)) {
    bindings_.directory.forget_nests();
    facts.residence = Residence::mixed;
    facts.mapping = Mapping::impossible;
    recipe = plans_.find(facts, node.shape);
  }

  const hier::Plan& plan = recipe->plan;
  const bool is_one_wave = recipe->choice.node->actors == hier::Actors::one && !facts.packs &&
                           !(facts.in_place && node.shape.overwrites_inputs());
  const bool is_short = node.shape.volume(control_.ranks()) <= hier::kShortCallBytes;
  if (!recipe->choice.uses_kernels()) {
    drain_default_streams(held);
    binder_.for_host(*recipe, node.shape, held);
  } else if (plan.fused && held.shortcut == Shortcut::first_rank && !check_ins_[0].has_drained) {
    drain_default_streams(held); // It is not one-for-all after all.
    control_.first_objector(true, waiter_);
  } else if (!is_short || !(plan.fused ? plan.programs.size() == 1 : is_one_wave)) {
    drain_default_streams(held);
  }
  bindings_.follows_default_stream = !held.drained;
  return recipe;
}

void Communicator::keep_watch() {
  require_no_failure();
  control_.check_presence();
  executor_.check_peers();
}

void Communicator::require_no_failure() const {
  if (control_.has_failed() || alarm_.load(std::memory_order_relaxed) != 0) {
    throw PeerFailed();
  }
}

void Communicator::fail(Holdings& held) {
  control_.declare_failure();
  executor_.abandon();
  binder_.release(held);
  control_.leave();
  if (connections_.network) {
    connections_.network->retire();
  }
  if (!held.workspace) {
    return; // It has not checked in, so no peer knows its buffers.
  }
  // A peer may be writing to our buffers, and the job may be killed as soon as we return.
  const Deadline deadline(std::chrono::seconds(5));
  failure_of([&] {
    heedless_waiter_.until("the other ranks to stop",
                           [&] { return control_.is_quiet() || deadline.passed(); });
  });
  [[maybe_unused]] const void* retired = held.workspace.release();
  retired = held.scratch.release();
}

} // namespace collgpu::engine
