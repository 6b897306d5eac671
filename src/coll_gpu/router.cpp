#include "coll_gpu/router.h"

namespace collgpu::component {
namespace {

Wishes wishes_for(MPI_Comm comm, const engine::Settings& settings) {
  const std::optional<hier::Forced> own = read_algorithm_hint(comm);
  // Open MPI's own sums are not reproducible, so then no call may be left to it.
  return {own.value_or(settings.algorithm),
          own || settings.algorithm.rank_order || collgpu_get_parameters()->host_buffers};
}

} // namespace

Router::Router(Runtime& runtime, collgpu_module* module, MPI_Comm comm)
    : runtime_(runtime), wishes_(wishes_for(comm, runtime.process().environment().settings)),
      blocking_(runtime, module, Membership(comm), wishes_),
      nonblocking_(runtime, blocking_.stock(), wishes_),
      persistent_(runtime, blocking_.stock(), wishes_) {
  if (comm == MPI_COMM_SELF) {
    local_.emplace(runtime, module, Membership(comm), wishes_);
  }
}

int Router::call(const collgpu_call& arguments, collgpu_form form, MPI_Request* request) {
  switch (form) {
  case collgpu_blocking:
    return arguments.kind == collgpu_reduce_local ? local_->reduce_local(arguments)
                                                  : blocking_.call(arguments);
  case collgpu_nonblocking:
    return nonblocking_.call(arguments, request);
  default:
    // Open MPI numbers its persistent requests along with its nonblocking calls.
    engine::Waiter(runtime_.process().environment()).until("earlier nonblocking calls", [&] {
      return nonblocking_.queue_is_empty();
    });
    return persistent_.init(arguments, request);
  }
}

} // namespace collgpu::component
