#include "coll_gpu/blocking.h"

#include "coll_gpu/staged_call.h"

namespace collgpu::component {

int BlockingCalls::call(const collgpu_call& arguments) {
  Report* report = runtime_.report();
  if (stock_.is_in_call() || (report == nullptr && track_.lets_pass(arguments))) {
    return stock_.call(arguments);
  }
  const double start = report != nullptr ? PMPI_Wtime() : 0;
  const bool is_awake = track_.is_awake();
  Reading reading(arguments, stock_.membership(),
                  is_awake ? Detail::layouts : Detail::memory_kinds);
  if (report == nullptr) {
    return route(arguments, reading, is_awake, nullptr);
  }
  Path path{"stock", ""};
  const int status = route(arguments, reading, is_awake, &path);
  report->add(name_of(arguments.kind, collgpu_blocking), std::move(path), reading.own_bytes(),
              PMPI_Wtime() - start);
  return status;
}

// Users' operators call it too, on host memory, and that must not wait for the lock.
int BlockingCalls::reduce_local(const collgpu_call& arguments) {
  if (!Reading(arguments, stock_.membership(), Detail::memory_kinds).call.has_device_buffer()) {
    return stock_.call(arguments);
  }
  const std::scoped_lock lock(local_mutex_);
  return call(arguments);
}

int BlockingCalls::route(const collgpu_call& arguments, Reading& reading, bool has_layouts,
                         Path* path) {
  const bool suits_engine = reading.suits_engine();
  if (suits_engine && track_.is_dormant() && track_.vote_is_due(reading)) {
    track_.vote(reading);
  }
  const bool takes_engine = suits_engine && track_.is_awake();
  if (!takes_engine && !reading.call.has_device_buffer()) {
    return stock_.call(arguments);
  }
  if (!has_layouts) {
    reading = Reading(arguments, stock_.membership(), Detail::layouts);
  }
  if (!takes_engine) {
    if (path != nullptr) {
      *path = {"staged", track_.reason_to_stage(reading)};
    }
    return stage(arguments, reading);
  }
  const std::shared_ptr<const engine::Recipe> recipe = track_.run(reading);
  if (path != nullptr) {
    *path = path_of(recipe.get());
  }
  return MPI_SUCCESS;
}

int BlockingCalls::stage(const collgpu_call& arguments, Reading& reading) {
  engine::Process& process = runtime_.process();
  const engine::Waiter waiter(process.environment());
  engine::wait_for(engine::mark_default_streams(reading.call, process.gpus()), waiter);
  const StagedCall staged(process, arguments, collgpu_blocking, reading);
  staged.copy_in(waiter);
  const int status = stock_.call(staged.on_host());
  if (status == MPI_SUCCESS) {
    staged.copy_out(waiter);
  }
  return status;
}

} // namespace collgpu::component
