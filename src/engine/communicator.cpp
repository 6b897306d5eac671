#include "engine/communicator.h"

#include "device/range.h"

#include <algorithm>

namespace collgpu::engine {

Communicator::Communicator(Process& process, Connections connections, const Waiter& waiter,
                           const std::atomic<int>& alarm)
    : process_(process), connections_(std::move(connections)), control_(*connections_.control),
      alarm_(alarm), heedless_waiter_(waiter), waiter_(waiter, [this] { keep_watch(); }),
      narration_(process.environment(), *connections_.hierarchy, connections_.rank),
      plans_(*connections_.hierarchy, connections_.rank, connections_.algorithm,
             connections_.machine, process.environment().settings.tuning, narration_),
      desk_(process, connections_, waiter_, plans_, narration_),
      binder_(process, connections_, waiter_, plans_, desk_),
      executor_(control_, connections_.network.get()) {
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

std::shared_ptr<const Recipe>
Communicator::run_request(const Call& call, DefaultStreams& default_streams, bool has_met) {
  return guarded([&](Holdings& held) {
    held.default_streams = &default_streams;
    held.forgoes_scratch =
        spans_nodes() &&
        control_.first_objector(call.own_bytes() <= kShortRequestBytes, waiter_) == -1;
    if (!held.forgoes_scratch) {
      default_streams.drain(waiter_);
      if (!has_met) {
        control_.first_objector(true, waiter_);
      }
    }
    return run(call, held);
  });
}

void Communicator::give_up() {
  Holdings none;
  fail(none);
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
  const NodeCall node = desk_.check_in(call, held);
  std::shared_ptr<const Recipe> recipe = run_if_enclosed(call, node);
  if (!recipe) {
    recipe = run_plan(call, node, held);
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

std::shared_ptr<const Recipe> Communicator::run_if_enclosed(const Call& call,
                                                            const NodeCall& node) {
  if (connections_.network || node.facts.residence != hier::Residence::host || !is_enclosed(call)) {
    return nullptr;
  }
  std::shared_ptr<const Recipe> recipe = plans_.find(node.facts, node.shape);
  if (recipe->choice.node->write != hier::write_host_one_shot) {
    return nullptr;
  }
  reduce_enclosed(call, desk_.check_ins());
  return recipe;
}

std::shared_ptr<const Recipe> Communicator::run_plan(const Call& call, const NodeCall& node,
                                                     Holdings& held) {
  std::optional<RaggedCall> ragged;
  if (connections_.network) {
    connections_.network->begin(call);
    if (call.shape.ragged && node.shape.bytes != 0) {
      ragged.emplace(call, connections_, waiter_);
    }
  }
  if (node.shape.bytes == 0) {
    return nullptr;
  }
  std::shared_ptr<const Recipe> recipe = binder_.bind(ragged ? ragged->call() : call, node, held);
  const device::Range range([&] { return recipe->choice.name(); });
  if (ragged) {
    ragged->set_tile(recipe->choice.bounds.tile);
  }
  executor_.start(recipe->plan, binder_.bindings(), ragged ? &*ragged : nullptr);
  const bool is_timed = node.may_detour && binder_.bindings().launching_gpu() != nullptr;
  const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point{};
  await_plan();
  if (is_timed) {
    desk_.crowding().note_call(Clock::now() - start);
  }
  binder_.release(held);
  return recipe;
}

void Communicator::await_plan() {
  bool has_news = waiter_.in_background();
  waiter_.until("the collective to complete", [&] {
    const bool is_done = executor_.progress(waiter_.is_awaited());
    if (has_news && (is_done || executor_.is_busy())) {
      process_.background().note_under_way(executor_.has_later_waves());
      has_news = false;
    }
    return is_done;
  });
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
