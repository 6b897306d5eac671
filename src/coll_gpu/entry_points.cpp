// What Open MPI calls, by way of the glue. Exceptions end here, as messages and MPI errors.
#include "coll_gpu/router.h"

using namespace collgpu::component;

namespace {

/// Made by the first call. If the application never finalizes, it is never destroyed: by the time
/// static objects are, CUDA may be gone.
Runtime* runtime = nullptr;

Router& router_for(collgpu_module* module, void*& state, MPI_Comm comm) {
  const std::atomic_ref router(state);
  if (router.load(std::memory_order_acquire) == nullptr) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (runtime == nullptr) {
      runtime = new Runtime(read_parameters());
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
    return explain(std::current_exception(), name_of(call->kind, form));
  }
}

void collgpu_on_communicator_end(void* state) { delete static_cast<Router*>(state); }

void collgpu_on_start(void* request_state) { static_cast<Request*>(request_state)->start(); }

void collgpu_on_request_end(void* request_state) { delete static_cast<Request*>(request_state); }

int collgpu_on_progress() { return runtime->progress(); }

int collgpu_on_network_progress() { return static_cast<int>(runtime->process().progress()); }

void collgpu_on_close() { delete std::exchange(runtime, nullptr); }
