#include "coll_gpu/nonblocking.h"

namespace collgpu::component {

int NonblockingCalls::call(const collgpu_call& arguments, MPI_Request* handle) {
  const bool is_first_in_line = turns_.are_over();
  const bool is_awake = track_.is_awake();
  Reading reading(arguments, stock_.membership(),
                  is_awake ? Detail::layouts : Detail::memory_kinds);
  const bool vote_is_due = reading.suits_engine() && track_.vote_is_due(reading);
  if (is_first_in_line && runtime_.watchdog() == nullptr &&
      !reading.needs_staging(collgpu_nonblocking) && !(reading.suits_engine() && is_awake) &&
      !(vote_is_due && track_.is_dormant())) {
    if (Report* report = runtime_.report()) {
      report->add(name_of(arguments.kind, collgpu_nonblocking), {"stock", ""},
                  reading.call.own_bytes(), 0);
    }
    return stock_.make_request(arguments, collgpu_nonblocking, handle);
  }

  auto owned = std::make_unique<Request>(
      runtime_, stock_, track_, arguments, collgpu_nonblocking,
      is_awake ? std::move(reading) : Reading(arguments, stock_.membership(), Detail::layouts));
  Request* request = owned.get();
  *handle = Request::publish(std::move(owned));
  request->begin();
  turns_.take(runtime_, request->reading(), [this, request, vote_is_due] {
    serve(*request, vote_is_due);
    return request;
  });
  request->return_to_application();
  return MPI_SUCCESS;
}

void NonblockingCalls::serve(Request& request, bool vote_is_due) {
  engine::Background& background = runtime_.process().background();
  const Reading& reading = request.reading();
  if (vote_is_due && track_.is_dormant()) {
    request.insist([&] {
      const engine::Background::WithinMpi scope(background);
      track_.vote(reading);
    });
  }
  if (reading.suits_engine() && track_.is_awake()) {
    request.run_on_engine(false);
    return;
  }
  request.insist([&] {
    if (reading.needs_staging(collgpu_nonblocking)) {
      request.stage(track_.reason_to_stage(reading));
      request.copy_in();
    }
    const engine::Background::WithinMpi scope(background);
    request.pass_on();
  });
}

} // namespace collgpu::component
