// What Open MPI calls, by way of the glue. Exceptions end here.
#include "coll_gpu/router.h"

using namespace collgpu::component;

namespace {

// If the application never finalizes, these are never destroyed: by the time static objects are,
// CUDA may be gone.
Hotline* hotline = nullptr;              ///< Made with the first communicator.
std::atomic<Runtime*> runtime = nullptr; ///< Made by the first call.

Router& router_for(collgpu_module* module, void*& state, MPI_Comm comm) {
  const std::atomic_ref router(state);
  if (router.load(std::memory_order_acquire) == nullptr) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (runtime == nullptr) {
      runtime = new Runtime(*hotline, read_parameters());
    }
    if (router == nullptr) {
      router = new Router(*runtime, module, comm);
    }
  }
  return *static_cast<Router*>(state);
}

} // namespace

int collgpu_on_call(collgpu_module* module, void** state, MPI_Comm comm, const collgpu_call* call,
                    collgpu_form form, MPI_Request* request) {
  try {
    return router_for(module, *state, comm).call(*call, form, request);
  } catch (const std::exception&) {
    end_job(comm, std::current_exception(), name_of(call->kind, form));
    return MPI_ERR_OTHER;
  }
}

void collgpu_on_communicator_start(MPI_Comm comm) {
  if (hotline == nullptr) {
    hotline = new Hotline(collgpu_place_in(comm).size);
  }
  if (comm == MPI_COMM_WORLD) {
    hotline->pick_up();
    collgpu_open_post();
  }
  hotline->enrol(comm);
}

void collgpu_on_communicator_end(MPI_Comm comm, void* state) {
  delete static_cast<Router*>(state);
  if (comm == MPI_COMM_WORLD) {
    collgpu_close_post();
    hotline->hang_up();
  }
  hotline->forget(comm);
}

int collgpu_on_stock_completion(MPI_Comm comm) { return hotline->error_of(comm); }

void collgpu_on_start(void* request_state) { static_cast<Request*>(request_state)->start(); }

void collgpu_on_request_end(void* request_state) { delete static_cast<Request*>(request_state); }

int collgpu_on_progress() { return runtime.load()->progress(); }

int collgpu_on_network_progress() { return static_cast<int>(runtime.load()->process().progress()); }

int collgpu_on_idle() {
  if (Runtime* started = runtime; hotline->attend() && started != nullptr) {
    if (Watchdog* watchdog = started->watchdog()) {
      watchdog->look();
    }
  }
  return 0;
}

void collgpu_on_finalize() { hotline->flush(); }

void collgpu_on_close() {
  delete runtime.exchange(nullptr);
  delete std::exchange(hotline, nullptr);
}
