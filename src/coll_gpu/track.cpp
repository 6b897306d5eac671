#include "coll_gpu/track.h"

#include "coll_gpu/describe.h"
#include "coll_gpu/errors.h"

namespace collgpu::component {
namespace {

class StockBootstrap final : public engine::Bootstrap {
public:
  /// It blocks, unless `waiter` is in the background.
  StockBootstrap(Stock& stock, const engine::Waiter& waiter) : stock_(stock), waiter_(waiter) {}

  [[nodiscard]] int rank() const override { return stock_.membership().rank; }
  [[nodiscard]] int size() const override { return stock_.membership().size; }

  void allgather(const void* mine, size_t bytes, void* all) override {
    run(collgpu_allgather, mine, all, static_cast<int>(bytes), MPI_BYTE);
  }
  unsigned union_of(unsigned mine) {
    unsigned all = 0;
    run(collgpu_allreduce, &mine, &all, 1, MPI_UNSIGNED);
    return all;
  }

private:
  void run(collgpu_kind kind, const void* send, void* receive, int count, MPI_Datatype type) {
    collgpu_call call{};
    call.kind = kind;
    call.send.data = send;
    call.receive.data = receive;
    call.send.count = call.receive.count = count;
    call.send.type = call.receive.type = type;
    call.with.op = MPI_BOR;
    int status = MPI_SUCCESS;
    if (waiter_.in_background()) {
      // No timeout applies, since Open MPI cannot be made to let go of the buffers.
      const StockRequest request = stock_.request_for(call, collgpu_nonblocking);
      waiter_.patiently_until([&] { return collgpu_is_complete(request.get(), &status); });
    } else {
      status = stock_.call(call);
    }
    check(status, "Open MPI's own collective");
  }

  Stock& stock_;
  const engine::Waiter& waiter_;
};

} // namespace

Track::Track(engine::Process& process, Stock& stock, collgpu_form form, const Wishes& wishes,
             Alarm& alarm)
    : process_(process), stock_(stock), form_(form), wishes_(wishes), alarm_(alarm) {}

const char* Track::reason_to_stage(const Reading& reading) const {
  return reading.obstacle != nullptr         ? reading.obstacle
         : !reading.call.has_device_buffer() ? "in place with zero counts"
         : is_dormant()                      ? "before the next vote"
                                             : "set-up failed";
}

bool Track::vote_is_due(const Reading& reading) {
  if (reading.call.has_device_buffer()) {
    has_seen_device_buffer_.store(true, std::memory_order_relaxed);
  }
  engine::WakeSchedule& schedule = schedules_[reading.kind];
  const bool is_due = schedule.vote_is_due(reading.common_bytes(stock_.membership().size));
  schedule.count_call();
  return is_due;
}

bool Track::lets_pass(const collgpu_call& arguments) {
  const collgpu_buffer& receive = arguments.receive;
  if (arguments.kind != collgpu_allreduce || !is_dormant() || receive.count == 0 ||
      stock_.membership().remote_size != 0 ||
      describe(receive.type, arguments.with.op).op == kernels::Operator::none) {
    return false;
  }
  engine::WakeSchedule& schedule = schedules_[arguments.kind];
  if (schedule.vote_is_due(collgpu_get_type_facts(receive.type).size * receive.count) ||
      device::inspect(receive.data).on_device ||
      (arguments.send.data != MPI_IN_PLACE && device::inspect(arguments.send.data).on_device)) {
    return false;
  }
  schedule.count_call();
  return true;
}

engine::Waiter Track::waiter(bool in_background) const {
  return engine::Waiter(process_.environment(), in_background ? &process_.background() : nullptr);
}

bool Track::vote(const Reading& reading) {
  const bool wants_engine =
      wishes_.serve_host_buffers || has_seen_device_buffer_ || reading.call.has_device_buffer();
  return union_of(wants_engine ? 1 : 0) != 0 && wake(reading);
}

unsigned Track::union_of(unsigned mine) {
  return StockBootstrap(stock_, waiter(form_ == collgpu_nonblocking)).union_of(mine);
}

bool Track::wake(const Reading& reading) {
  if (is_dormant()) {
    mode_ = Mode::refused;
    const engine::Waiter now = waiter(form_ == collgpu_nonblocking);
    StockBootstrap bootstrap(stock_, now);
    if (std::optional<engine::Connections> connections = engine::set_up(
            process_, bootstrap, wishes_.algorithm, reading.call.device_buffer(), now)) {
      engine_ = std::make_unique<engine::Communicator>(
          process_, std::move(*connections), waiter(form_ != collgpu_blocking), alarm_.error());
      mode_ = Mode::awake;
    }
  }
  return is_awake();
}

Path path_of(const engine::Recipe* recipe) {
  return recipe != nullptr ? Path{recipe->choice.name(), recipe->choice.detail()}
                           : Path{"empty", ""};
}

} // namespace collgpu::component
