#include "coll_gpu/request.h"

namespace collgpu::component {

Request::Request(Runtime& runtime, const Stock& stock, Track& track, const collgpu_call& arguments,
                 collgpu_form form, Reading reading)
    : runtime_(runtime), stock_(stock), track_(track), form_(form),
      arguments_(arguments, reading, stock.membership().comm), reading_(std::move(reading)),
      waiter_(runtime.process().environment(), &runtime.process().background()) {}

MPI_Request Request::publish(std::unique_ptr<Request> request) {
  request->handle_ = collgpu_new_request(request->stock_.membership().comm,
                                         request->form_ == collgpu_persistent, request.get());
  if (request->handle_ == nullptr) {
    throw std::bad_alloc();
  }
  return request.release()->handle_;
}

void Request::begin() {
  range_.emplace([&] { return name_of(reading_.kind, form_); });
  watch_ = runtime_.watch(stock_.membership().comm, reading_.kind, form_);
  start_time_ = runtime_.report() != nullptr ? PMPI_Wtime() : 0;
  default_streams_.reset();
  attempt([&] {
    engine::Call& call = reading_.call;
    const engine::CallGpus gpus = engine::find_gpus(call, runtime_.process().gpus());
    // Memory without a context is tied to this thread's, since other threads may go on with it.
    call.input.lowest.context = gpus[0] ? gpus[0]->context() : nullptr;
    call.output.lowest.context = gpus[1] ? gpus[1]->context() : nullptr;
    default_streams_.emplace(gpus, true);
  });
}

void Request::return_to_application() {
  if (default_streams_) {
    default_streams_->mark();
  }
}

void Request::start() {
  // The same addresses may be in other allocations by now.
  attempt([&] { reading_ = Reading(arguments_.get(), stock_.membership(), Detail::layouts); });
  begin();
  on_start();
  return_to_application();
}

void Request::run_on_engine(bool has_met) {
  const bool is_done = attempt([&] {
    runtime_.process().background().enlist_helper();
    recipe_ = reading_.with_padding([&](const engine::Call& call) {
      return track_.engine().run_request(call, *default_streams_, has_met);
    });
  });
  if (is_done) {
    return;
  }
  track_.engine().give_up();
  if (began_here(failure_)) {
    const engine::Background::WithinMpi scope(runtime_.process().background());
    explain_failure();
    insist([&] { track_.alarm().raise(waiter_); });
  }
}

void Request::stage(const char* reason) {
  runtime_.process().background().enlist_helper();
  staged_.emplace(runtime_.process(), arguments_.get(), form_, reading_);
  reason_to_stage_ = reason;
}

void Request::copy_in() {
  if (!attempt([&] { staged_->copy_in(*default_streams_, waiter_); })) {
    const engine::Background::WithinMpi scope(runtime_.process().background());
    explain_failure();
    track_.alarm().raise_until_heard(error_, waiter_);
  }
}

void Request::pass_on() {
  stock_request_ = stock_.request_for(staged_ ? staged_->on_host() : arguments_.get(), form_);
}

void Request::start_stock() {
  check(collgpu_start_request(stock_request_.get()), "starting Open MPI's own collective");
}

void Request::finish() {
  if (!stock_request_) {
    runtime_.hand_in(*this);
    return;
  }
  runtime_.add_task([this] { return collgpu_is_complete(stock_request_.get(), &stock_status_); },
                    [this] {
                      if (stock_status_ == MPI_SUCCESS) {
                        stock_status_ = track_.alarm().error();
                      }
                      if (staged_ && stock_status_ == MPI_SUCCESS) {
                        attempt([&] { staged_->copy_out(waiter_); });
                      }
                      runtime_.hand_in(*this);
                    });
}

void Request::explain_failure() {
  if (error_ == MPI_SUCCESS) {
    error_ = explain(failure_, name_of(reading_.kind, form_));
  }
}

void Request::complete() {
  watch_.reset();
  range_.reset();
  if (default_streams_ && default_streams_->are_marked()) { // Or else its start has yet to return.
    default_streams_.reset();
  }
  if (failure_) {
    explain_failure();
  } else if (Report* report = runtime_.report()) {
    report->add(name_of(reading_.kind, form_),
                staged_          ? Path{"staged", reason_to_stage_}
                : stock_request_ ? Path{"stock", ""}
                                 : path_of(recipe_.get()),
                reading_.call.own_bytes(), PMPI_Wtime() - start_time_);
  }
  const int status = failure_ ? error_ : stock_status_;
  failure_ = nullptr;
  error_ = stock_status_ = MPI_SUCCESS;
  collgpu_complete_request(handle_, status);
}

} // namespace collgpu::component
