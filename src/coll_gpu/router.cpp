#include "coll_gpu/router.h"

namespace collgpu::component {

Router::Router(Runtime& runtime, collgpu_module* module, MPI_Comm comm)
    : runtime_(runtime), orders_(read_orders(runtime, comm)), alarm_(runtime.hotline(), comm),
      blocking_(runtime, module, Membership(comm), orders_.wishes, alarm_),
      nonblocking_(runtime, blocking_.stock(), orders_.wishes, alarm_),
      persistent_(runtime, blocking_.stock(), orders_.wishes, alarm_) {
  if (comm == MPI_COMM_SELF) {
    local_.emplace(runtime, module, Membership(comm), orders_.wishes, alarm_);
  }
}

Router::Orders Router::read_orders(Runtime& runtime, MPI_Comm comm) {
  const engine::Settings& settings = runtime.process().environment().settings;
  std::exception_ptr bad_parameter = runtime.bad_parameter();
  std::optional<hier::Forced> own;
  try {
    own = read_algorithm_hint(comm);
  } catch (const BadParameter&) {
    bad_parameter = std::current_exception();
  }
  // Open MPI's own sums are not reproducible, so then no call may be left to it.
  const bool serve_host_buffers =
      own || settings.algorithm.rank_order || collgpu_get_parameters()->host_buffers;
  return {{own.value_or(settings.algorithm), serve_host_buffers}, bad_parameter};
}

int Router::call(const collgpu_call& arguments, collgpu_form form, MPI_Request* request) {
  if (orders_.bad_parameter) {
    const int error = explain(orders_.bad_parameter, {});
    if (collgpu_errors_are_fatal(blocking_.stock().membership().comm)) {
      return error;
    }
    // The other ranks' values may be good, as when a file is missing from one node.
    alarm_.raise_until_heard(error, engine::Waiter(runtime_.process().environment()));
  }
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
