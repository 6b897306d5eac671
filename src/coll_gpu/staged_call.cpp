#include "coll_gpu/staged_call.h"

#include "kernels/host_reduce.h"

namespace collgpu::component {

using engine::Direction;

void StagedCall::Combiner::run(const collgpu_combiner* self, const void* in, void* inout,
                               int count) {
  const kernels::Reduction what = static_cast<const Combiner*>(self)->reduction;
  const std::array sources{static_cast<const std::byte*>(in), static_cast<const std::byte*>(inout)};
  kernels::reduce_on_host(what, sources, static_cast<std::byte*>(inout),
                          size_t{kernels::size_of(what.type)} * count);
}

StagedCall::StagedCall(engine::Process& process, const collgpu_call& arguments, collgpu_form form,
                       const Reading& reading)
    : process_(process), reading_(reading), on_host_(arguments),
      combiner_{{Combiner::run}, reading.call.reduction} {
  const engine::Call& call = reading.call;
  const auto stand_in = [](const engine::Side& side, std::optional<engine::StandIn>& memory,
                           collgpu_buffer& buffer) {
    buffer.data = memory.emplace(side).in_place_of(buffer.data);
  };
  const bool copies_input = reading.needs_copy_of_input(form);
  const bool shares_buffer = reading.input_in_receive_buffer && !copies_input;
  on_host_.send = copies_input ? arguments.receive : arguments.send;
  if (copies_input || (!shares_buffer && call.input.lowest.on_device)) {
    stand_in(call.input, send_, on_host_.send);
  }
  const bool input_is_larger = shares_buffer && call.input.span > call.output.span;
  if (const engine::Side& side = input_is_larger ? call.input : call.output;
      side.lowest.on_device) {
    stand_in(side, receive_, on_host_.receive);
  }

  if (call.reduction.op != kernels::Operator::none && is_integer(call.reduction.type)) {
    op_.reset(collgpu_copy_op(arguments.with.op, arguments.receive.type, &combiner_));
    if (!op_) {
      throw std::bad_alloc();
    }
    on_host_.with.op = op_.get();
  }
}

void StagedCall::copy_in(engine::DefaultStreams& default_streams,
                         const engine::Waiter& waiter) const {
  default_streams.drain(waiter);
  const auto& holder = !send_ && reading_.input_in_receive_buffer ? receive_ : send_;
  if (holder) {
    holder->copy(reading_.call.input, Direction::from_block, process_, waiter);
  }
  if (receive_ && reading_.reads_output) {
    receive_->copy(reading_.call.output, Direction::from_block, process_, waiter);
  }
}

void StagedCall::copy_out(const engine::Waiter& waiter) const {
  if (receive_) {
    receive_->copy(reading_.call.output, Direction::to_block, process_, waiter);
  }
}

} // namespace collgpu::component
