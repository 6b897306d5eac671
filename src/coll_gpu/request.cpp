#include "coll_gpu/request.h"

namespace collgpu::component {

Request::Request(Runtime& runtime, const Stock& stock, const collgpu_call& arguments,
                 collgpu_form form, Reading reading)
    : runtime_(runtime), stock_(stock), form_(form),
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
  start_time_ = runtime_.report() != nullptr ? PMPI_Wtime() : 0;
  attempt([&] { marks_ = engine::mark_default_streams(reading_.call, runtime_.process().gpus()); });
}

void Request::start() {
  // The same addresses may be in other allocations by now.
  attempt([&] { reading_ = Reading(arguments_.get(), stock_.membership(), Detail::layouts); });
  begin();
  on_start();
}

void Request::run_on(Track& track, bool has_met) {
  const bool is_done = attempt([&] {
    runtime_.process().background().enlist_helper();
    track.engine().await(marks_);
    if (!has_met) {
      track.engine().meet();
    }
    recipe_ = track.run(reading_);
  });
  if (!is_done) {
    track.engine().give_up();
  }
}

void Request::stage(const char* reason) {
  runtime_.process().background().enlist_helper();
  staged_.emplace(runtime_.process(), arguments_.get(), form_, reading_);
  reason_to_stage_ = reason;
}

void Request::copy_in() {
  engine::wait_for(marks_, waiter_);
  staged_->copy_in(waiter_);
}

void Request::pass_on() {
  stock_request_ = stock_.request_for(staged_ ? staged_->on_host() : arguments_.get(), form_);
}

void Request::start_stock() {
  check(collgpu_start_request(stock_request_.get()), "starting Open MPI's own collective");
}

void Request::finish() {
  if (!stock_request_ || failure_) {
    runtime_.hand_in(*this);
    return;
  }
  runtime_.add_task([this] { return collgpu_is_complete(stock_request_.get(), &status_); },
                    [this] {
                      if (staged_ && status_ == MPI_SUCCESS) {
                        attempt([&] { staged_->copy_out(waiter_); });
                      }
                      runtime_.hand_in(*this);
                    });
}

void Request::complete() {
  marks_.clear();
  if (failure_) {
    status_ = explain(std::exchange(failure_, nullptr), name_of(reading_.kind, form_));
  } else if (Report* report = runtime_.report()) {
    report->add(name_of(reading_.kind, form_),
                staged_          ? Path{"staged", reason_to_stage_}
                : stock_request_ ? Path{"stock", ""}
                                 : path_of(recipe_.get()),
                reading_.own_bytes(), PMPI_Wtime() - start_time_);
  }
  collgpu_complete_request(handle_, std::exchange(status_, MPI_SUCCESS));
}

} // namespace collgpu::component
