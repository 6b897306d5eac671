#include "engine/check_in_desk.h"

#include "device/range.h"
#include "engine/block_directory.h"

#include <algorithm>

namespace collgpu::engine {

using hier::Mapping;

NodeCall CheckInDesk::check_in(const Call& call, Holdings& held) {
  const device::Range range("check in");
  acquire(call, held);
  NodeCall node = exchange(call, held);
  if (sharing_.learn(check_ins_) && !fabric_) {
    plans_.set_gpus({.gpu_of = {}, .time_sliced = sharing_.is_time_sliced()});
  }
  if (node.all_use_kernels && update_fabric(node, held)) {
    node = exchange(call, held);
  }
  node.facts.in_background = waiter_.in_background();
  if (node.all_use_kernels && fabric_->usable()) {
    node.facts.residence = hier::Residence::device;
    node.facts.mapping = node.mapping(fabric_->mapping(), fabric_->shares_gpus());
  }
  node.may_detour = node.facts.residence != hier::Residence::host && may_detour(node.shape);
  node.makes_detour = node.may_detour && crowding_.makes_detour(node.detours_asked_for);
  return node;
}

void CheckInDesk::acquire(const Call& call, Holdings& held) {
  held.workspace = process_.lease_workspace();
  held.workspace->hand_to(connections_.control, waiter_);
  held.gpus = find_gpus(call, process_.gpus());
  if (held.default_streams == nullptr) {
    held.default_streams = &held.own_default_streams.emplace(held.gpus, false);
  }
  const std::shared_ptr<device::Gpu>& gpu = held.either_gpu();
  if (held.forgoes_scratch || !call.input.suits_kernels || !call.output.suits_kernels ||
      held.has_two_gpus() || call.reduction.type == kernels::Type::long_double) {
    return;
  }
  held.scratch = gpu ? process_.lease_device_scratch(gpu, held.workspace->queue(*gpu), waiter_)
                     : process_.lease_existing_device_scratch();
}

// On a time-sliced GPU, every kernel may have to wait its turn.
bool CheckInDesk::may_detour(const hier::Shape& shape) const {
  return trusts_kernels() && !sharing_.is_time_sliced() &&
         shape.volume(connections_.hierarchy->ranks()) <= Crowding::kMostBytes;
}

// A kernel that is queued behind the default stream may keep its peers' kernels waiting for long.
// So it must not share its GPU with those, nor fill it.
Shortcut CheckInDesk::shortcut_for(const Call& call) const {
  if (!fabric_ || !fabric_->usable() || waiter_.in_background() ||
      (!call.shape.ragged &&
       call.shape.volume(connections_.hierarchy->ranks()) > hier::kShortCallBytes)) {
    return Shortcut::none;
  }
  const std::vector<int>& gpu_of = fabric_->gpus().gpu_of;
  if (!fabric_->shares_gpus()) {
    return Shortcut::every_rank;
  }
  const bool one_gpu = std::all_of(gpu_of.begin(), gpu_of.end(), [](int gpu) { return gpu == 0; });
  return one_gpu && fabric_->mapping() == Mapping::cached ? Shortcut::first_rank : Shortcut::none;
}

// Between separate GPUs, a short call gains from mappings only if it cannot send packets.
bool CheckInDesk::gains_from_mapping(uint64_t bytes) const {
  return fabric_->shares_gpus() || waiter_.in_background() || bytes >= hier::kMappedCallBytes;
}

void CheckInDesk::offer_buffers(const Call& call, const Holdings& held, CheckIn& mine) const {
  const bool shares = fabric_->shares_gpus();
  const uint64_t bytes = call.shape.ragged ? std::max(call.input.span, call.output.span)
                                           : call.shape.volume(connections_.hierarchy->ranks());
  mine.lacks_output = call.output.span == 0;
  mine.lacks_input = call.input.span == 0 || !(shares || call.shape.gains_from_reading_peers());
  if (connections_.network) { // There is no BlockDirectory.
    mine.forbids_mapping = mine.packs || !mine.is_regular;
  } else if (mine.packs) { // Short runs would waste a link between GPUs.
    mine.forbids_mapping = !BlockDirectory::can_describe(call.input, 1) ||
                           !BlockDirectory::can_describe(call.output, shares ? 1 : 64);
  }
  if (mine.forbids_mapping || !gains_from_mapping(bytes) ||
      (!shares && fabric_->mapping() != Mapping::cached)) {
    return;
  }
  // The cost model would not map new buffers that are this short.
  const bool can_wait = bytes < hier::kMappedCallBytes && connections_.algorithm.node.empty();
  const auto terms = can_wait ? Exporter::Terms::if_passed_before : Exporter::Terms::at_once;
  const auto offer = [&](const Side& side) {
    return side.in_one_allocation
               ? held.scratch->exporter().offer(*held.scratch->gpu(), side.lowest, side.span, terms)
               : Exported{};
  };
  // The output comes first, so that it does not count as used before for sharing its allocation.
  const Exported output = mine.lacks_output ? Exported{} : offer(call.output);
  mine.places = {mine.lacks_input ? Exported{} : offer(call.input), output};
}

bool CheckInDesk::must_drain(const CheckIn& mine, const Holdings& held) const {
  // Peers touch only buffers that are offered, and between nodes no kernel waits for another.
  const bool offers = mine.places[0].valid != 0 || mine.places[1].valid != 0;
  if (!held.scratch || (connections_.network && !offers)) {
    return false;
  }
  const bool may_act_for_all =
      control_.me() == 0 && !mine.forbids_mapping &&
      (mine.lacks_output || mine.exported(hier::Buffer::output).offered_before != 0);
  return held.shortcut == Shortcut::none ||
         (held.shortcut == Shortcut::first_rank && !may_act_for_all);
}

NodeCall CheckInDesk::exchange(const Call& call, Holdings& held) {
  device::Gpu* gpu = (held.scratch ? held.scratch->gpu() : held.either_gpu()).get();
  CheckIn mine{.bytes = call.shape.bytes,
               .host_scratch_id = held.workspace->scratch().id(),
               .scratch_generation = held.scratch ? held.scratch->generation() : 0,
               .stamp = held.scratch ? held.scratch->next_stamp : 0,
               .gpu_key = gpu != nullptr ? gpu->key() : 0,
               .root = call.shape.root,
               .reduction = call.reduction,
               .collective = call.shape.collective,
               .under_mps = gpu != nullptr && gpu->under_mps(),
               .has_device_buffer = call.has_device_buffer(),
               .packs = call.input.packs || call.output.packs,
               .is_regular =
                   !call.shape.ragged && call.input.is_regular() && call.output.is_regular(),
               .in_place = call.in_place};
  if (held.scratch && fabric_ && fabric_->usable()) {
    offer_buffers(call, held, mine);
  } else if (is_enclosed(call)) {
    std::memcpy(static_cast<void*>(&mine.places), device::as_pointer(call.input.first.address),
                call.shape.bytes);
  }
  if (crowding_.wants_probe() && gpu != nullptr && may_detour(call.shape) &&
      gpu->try_to_load_kernels()) {
    held.default_streams->drain(waiter_);
    mine.detours = crowding_.probe(held.workspace->queue(*gpu), waiter_);
  }
  held.shortcut = shortcut_for(call);
  if (must_drain(mine, held)) {
    held.default_streams->drain(waiter_);
  }
  mine.has_drained = held.default_streams->are_known_drained();
  control_.exchange(mine, check_ins_, waiter_);
  // A rank that has given up waiting for this one may have freed the buffers that it offered.
  if (held.scratch && control_.failed_before_arrival()) {
    throw PeerFailed();
  }
  return {call, check_ins_};
}

bool CheckInDesk::update_fabric(const NodeCall& node, const Holdings& held) {
  if (!fabric_is_current()) {
    fabric_.emplace(process_, *held.scratch, held.workspace->queue(*held.scratch->gpu()), control_,
                    connections_.network != nullptr, sharing_.is_time_sliced(), waiter_);
    plans_.set_gpus(fabric_->gpus());
  } else if (fabric_->awaits_hooks() &&
             gains_from_mapping(node.shape.volume(connections_.hierarchy->ranks()))) {
    // The switch follows the calls and not the clock, so that every run takes the same paths.
    fabric_->await_hooks(*held.scratch, control_, waiter_);
  } else {
    return false;
  }
  narration_.tell_of_gpus(*fabric_);
  return true;
}

bool CheckInDesk::fabric_is_current() const {
  for (int rank = 0; fabric_ && rank < control_.ranks(); ++rank) {
    if (fabric_->generation(rank) != check_ins_[rank].scratch_generation) {
      return false;
    }
  }
  return fabric_.has_value();
}

} // namespace collgpu::engine
