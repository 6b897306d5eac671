#include "engine/check_in.h"

#include "kernels/host_reduce.h"

namespace collgpu::engine {

using hier::Buffer;
using hier::Mapping;

bool is_enclosed(const Call& call) {
  return call.shape.bytes != 0 && call.shape.bytes <= sizeof(CheckIn::places) &&
         !call.has_device_buffer() && call.shape.collective == hier::Collective::allreduce &&
         gap_in(call.reduction.type).bytes == 0;
}

void reduce_enclosed(const Call& call, std::span<const CheckIn> check_ins) {
  std::byte* result = device::as_pointer(call.output.first.address);
  std::memcpy(result, &check_ins.front().places, call.shape.bytes);
  for (const CheckIn& theirs : check_ins.subspan(1)) {
    const std::array<const std::byte*, 2> sources{result,
                                                  std::as_bytes(std::span(theirs.places)).data()};
    kernels::reduce_on_host(call.reduction, sources, result, call.shape.bytes);
  }
}

// MPI forbids room to spare, but in the v forms Open MPI lets it pass and programs rely on that.
void require_room(const hier::Shape& shape, int from, int to, uint64_t sent, uint64_t room) {
  if (sent > room || (sent < room && !shape.ragged)) {
    throw std::runtime_error("rank " + std::to_string(from) + " sends " + std::to_string(sent) +
                             " bytes to rank " + std::to_string(to) + ", which expects " +
                             std::to_string(room));
  }
}

void check_lengths(const Call& call, int rank) {
  const auto own_bytes = [&](const Side& side) { return side[side.blocks > 1 ? rank : 0].bytes; };
  if (call.input.blocks != 0 && call.output.blocks != 0) {
    require_room(call.shape, rank, rank, own_bytes(call.input), own_bytes(call.output));
  }
}

NodeCall::NodeCall(const Call& mine, std::span<const CheckIn> check_ins) : shape(mine.shape) {
  bool any_in_place = false;
  bool all_in_place = true;
  for (const CheckIn& theirs : check_ins) {
    if (theirs.collective != shape.collective || theirs.root != shape.root) {
      throw std::runtime_error("the ranks called different collectives, or named different roots");
    }
    if ((theirs.bytes != shape.bytes && !shape.ragged) || theirs.reduction != mine.reduction) {
      throw std::runtime_error("the ranks passed different counts, datatypes or operators");
    }
    shape.bytes = std::max(shape.bytes, theirs.bytes);
    facts.residence = theirs.has_device_buffer ? hier::Residence::mixed : facts.residence;
    facts.packs |= theirs.packs;
    any_in_place |= theirs.in_place;
    all_in_place &= theirs.in_place;
    all_use_kernels &= theirs.scratch_generation != 0;
    for (const Buffer buffer : {Buffer::input, Buffer::output}) {
      const Exported& exported = theirs.exported(buffer);
      Mapping& best = mappings[static_cast<size_t>(buffer)];
      if (theirs.forbids_mapping) {
        best = Mapping::impossible;
      } else if (!theirs.lacks(buffer) && !(exported.valid != 0 && exported.offered_before != 0)) {
        best = std::min(best, exported.valid != 0 ? Mapping::cached : Mapping::impossible);
      }
    }
    all_regular &= theirs.is_regular;
    detours_asked_for = std::max(detours_asked_for, theirs.detours);
  }
  facts.in_place = shape.collective == hier::Collective::allgather
                       ? all_in_place
                       : any_in_place && (shape.overwrites_inputs() || shape.is_personal());
  // A ragged plan takes every length from the blocks, so one serves a whole class of sizes.
  shape.bytes = shape.ragged ? hier::size_class(shape.bytes) : shape.bytes;
}

Mapping NodeCall::mapping(Mapping kept, bool shares_gpus) const {
  const auto [inputs, outputs] = mappings;
  const Mapping needed = shares_gpus ? std::min(inputs, outputs) : outputs;
  if (kept != Mapping::cached) {
    return std::min(kept, needed);
  }
  return inputs == Mapping::reused && outputs == Mapping::reused ? Mapping::reused_with_inputs
                                                                 : needed;
}

} // namespace collgpu::engine
