#include "coll_gpu/blocking.h"

#include "coll_gpu/staged_call.h"

namespace collgpu::component {

int BlockingCalls::call(const collgpu_call& arguments) {
  Report* report = runtime_.report();
  if (stock_.is_in_call()) {
    return stock_.call(arguments);
  }
  const Watchdog::Watch watch =
      runtime_.watch(stock_.membership().comm, arguments.kind, collgpu_blocking);
  if (report == nullptr && track_.lets_pass(arguments)) {
    return pass_on(arguments);
  }
  const device::Range range([&] { return name_of(arguments.kind, collgpu_blocking); });
  const double start = report != nullptr ? PMPI_Wtime() : 0;
  const bool is_awake = track_.is_awake();
  Reading reading(arguments, stock_.membership(),
                  is_awake ? Detail::layouts : Detail::memory_kinds);
  if (report == nullptr) {
    return route(arguments, reading, is_awake, nullptr);
  }
  Path path{"stock", ""};
  const int status = route(arguments, reading, is_awake, &path);
  report->add(name_of(arguments.kind, collgpu_blocking), std::move(path), reading.call.own_bytes(),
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
    return pass_on(arguments);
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
  return run_on_engine(reading, path);
}

int BlockingCalls::run_on_engine(const Reading& reading, Path* path) {
  try {
    const std::shared_ptr<const engine::Recipe> recipe =
        reading.with_padding([&](const engine::Call& call) { return track_.engine().run(call); });
    if (path != nullptr) {
      *path = path_of(recipe.get());
    }
    return MPI_SUCCESS;
  } catch (const std::exception&) {
    const int error = explain_failure(reading);
    if (began_here(std::current_exception()) && !errors_are_fatal()) {
      track_.alarm().raise(engine::Waiter(runtime_.process().environment()));
    }
    return error;
  }
}

int BlockingCalls::stage(const collgpu_call& arguments, const Reading& reading) {
  engine::Process& process = runtime_.process();
  const engine::Waiter waiter(process.environment());
  const StagedCall staged(process, arguments, collgpu_blocking, reading);
  try {
    engine::DefaultStreams default_streams(engine::find_gpus(reading.call, process.gpus()), false);
    staged.copy_in(default_streams, waiter);
  } catch (const std::exception&) {
    const int error = explain_failure(reading);
    if (errors_are_fatal()) {
      return error;
    }
    track_.alarm().raise_until_heard(error, waiter);
  }
  const int status = pass_on(staged.on_host());
  try {
    if (status == MPI_SUCCESS) {
      staged.copy_out(waiter);
    }
    return status;
  } catch (const std::exception&) {
    return explain_failure(reading);
  }
}

int BlockingCalls::pass_on(const collgpu_call& arguments) {
  const int status = stock_.call(arguments);
  return status != MPI_SUCCESS ? status : track_.alarm().error().load();
}

int BlockingCalls::explain_failure(const Reading& reading) {
  return explain(std::current_exception(), name_of(reading.kind, collgpu_blocking));
}

} // namespace collgpu::component
