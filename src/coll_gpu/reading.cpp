#include "coll_gpu/reading.h"

#include "coll_gpu/describe.h"

#include <array>
#include <utility>

namespace collgpu::component {
namespace {

using hier::Buffer;
using hier::Collective;

bool is_neighbourly(collgpu_kind kind) {
  return kind >= collgpu_neighbor_allgather && kind <= collgpu_neighbor_alltoallw;
}

Collective collective_of(collgpu_kind kind) {
  switch (kind) {
  case collgpu_reduce:
    return Collective::reduce;
  case collgpu_reduce_scatter:
  case collgpu_reduce_scatter_block:
    return Collective::reduce_scatter;
  case collgpu_scan:
    return Collective::scan;
  case collgpu_exscan:
    return Collective::exscan;
  case collgpu_reduce_local:
    return Collective::reduce_local;
  case collgpu_bcast:
    return Collective::bcast;
  case collgpu_allgather:
  case collgpu_allgatherv:
  case collgpu_neighbor_allgather:
  case collgpu_neighbor_allgatherv:
    return Collective::allgather;
  case collgpu_gather:
  case collgpu_gatherv:
    return Collective::gather;
  case collgpu_scatter:
  case collgpu_scatterv:
    return Collective::scatter;
  case collgpu_allreduce:
    return Collective::allreduce;
  default:
    return Collective::alltoall;
  }
}

int count_blocks(Buffer buffer, collgpu_kind kind, const hier::Shape& shape, const Membership& me) {
  if (is_neighbourly(kind)) {
    int sources = 0;
    int destinations = 0;
    collgpu_count_neighbours(me.comm, &sources, &destinations);
    return buffer == Buffer::output                    ? sources
           : shape.collective == Collective::allgather ? 1
                                                       : destinations;
  }
  if (me.remote_size == 0 || shape.collective == Collective::reduce_scatter) {
    return shape.blocks(buffer, me.rank, me.size);
  }
  // Between two groups, a root only sends or only receives, and the rest of its group does neither.
  const bool root_sends =
      shape.collective == Collective::bcast || shape.collective == Collective::scatter;
  const bool is_roots_side = (buffer == Buffer::input) == root_sends;
  if (shape.has_root() && !(is_roots_side && shape.root == MPI_ROOT)) {
    return !is_roots_side && shape.root >= 0 ? 1 : 0;
  }
  return shape.blocks(buffer, shape.root, me.remote_size);
}

uint64_t longest_block(const engine::Side& side) {
  uint64_t longest = side.first.bytes;
  for (const engine::Block& block : side.table) {
    longest = std::max(longest, block.bytes);
  }
  return longest;
}

} // namespace

std::string name_of(collgpu_kind kind, collgpu_form form) {
#define COLLGPU_NAME(NAME, SIGNATURE) #NAME,
  constexpr std::array kNames{COLLGPU_COLLECTIVES(COLLGPU_NAME) "reduce_local"};
  return std::string(form == collgpu_nonblocking ? "i" : "") + kNames[kind] +
         (form == collgpu_persistent ? "_init" : "");
}

Reading::Reading(const collgpu_call& arguments, const Membership& membership, Detail detail)
    : kind(arguments.kind) {
  if (kind == collgpu_barrier) {
    return;
  }
  hier::Shape& shape = call.shape;
  shape.collective = collective_of(kind);
  shape.root = arguments.with.root;
  shape.ragged = kind == collgpu_gatherv || kind == collgpu_scatterv || kind == collgpu_alltoallv ||
                 kind == collgpu_alltoallw;
  const int inputs = count_blocks(Buffer::input, kind, shape, membership);
  int outputs = count_blocks(Buffer::output, kind, shape, membership);

  collgpu_buffer input = arguments.send;
  collgpu_buffer output = arguments.receive;
  if (shape.collective == Collective::scatter) {
    call.in_place = inputs != 0 && output.data == MPI_IN_PLACE;
    outputs = call.in_place ? 0 : outputs;
  } else {
    call.in_place = inputs != 0 && input.data == MPI_IN_PLACE;
    input_in_receive_buffer = call.in_place || kind == collgpu_bcast;
  }
  const bool input_has_own_type = !shape.reduces() && !input_in_receive_buffer;
  if (!input_has_own_type) {
    input = outputs > inputs ? block_of(output, membership.rank) : output;
    input.data = input_in_receive_buffer ? input.data : arguments.send.data;
  }
  if (kind == collgpu_reduce_scatter) {
    output.count = std::exchange(output.counts, nullptr)[membership.rank];
  }
  read_side(input, inputs, detail, call.input);
  read_side(output, outputs, detail, call.output);
  shape.bytes = std::max(longest_block(call.input), longest_block(call.output));
  shape.outgrows_first_block = kind == collgpu_reduce_scatter && shape.bytes > call.input[0].bytes;
  send_entries = input_has_own_type ? inputs : 0;
  receive_entries = input_has_own_type ? outputs : std::max(inputs, outputs);
  reads_output = is_neighbourly(kind) || kind == collgpu_reduce_local;

  if (shape.reduces() && receive_entries != 0) {
    call.reduction = describe(output.type, arguments.with.op);
    obstacle = call.reduction.op == kernels::Operator::none
                   ? "no kernel for the datatype or operator"
                   : nullptr;
  }
  obstacle = membership.remote_size != 0 ? "inter-communicator"
             : is_neighbourly(kind)      ? "neighbourhood collective"
                                         : obstacle;
}

bool Reading::needs_copy_of_input(collgpu_form form) const {
  const std::vector<engine::Block>& blocks = call.input.table;
  return form != collgpu_blocking && call.in_place &&
         call.shape.collective == Collective::alltoall &&
         std::any_of(blocks.begin(), blocks.end(), [](auto& block) { return block.bytes == 0; });
}

engine::Call Reading::padded() const {
  const uint64_t size = kernels::size_of(call.reduction.type);
  const auto pad = [&](uint64_t& bytes) {
    bytes = bytes / (size - gap_in(call.reduction.type).bytes) * size;
  };
  engine::Call whole = call;
  pad(whole.shape.bytes);
  for (engine::Side* side : {&whole.input, &whole.output}) {
    side->span = hier::round_up(side->span, size);
    side->packs = false;
    side->first.layout = nullptr;
    pad(side->first.bytes);
    for (engine::Block& block : side->table) {
      block.layout = nullptr;
      pad(block.bytes);
    }
  }
  return whole;
}

} // namespace collgpu::component
