#include "coll_gpu/router.h"

namespace collgpu::component {

Router::Router(Runtime& runtime, collgpu_module* module, MPI_Comm comm)
    : runtime_(runtime), bad_parameter_(runtime.bad_parameter()), wishes_(read_wishes(comm)),
      alarm_(runtime.hotline(), comm),
      blocking_(runtime, module, Membership(comm), wishes_, alarm_),
      nonblocking_(runtime, blocking_.stock(), wishes_, alarm_),
      persistent_(runtime, blocking_.stock(), wishes_, alarm_) {
  if (comm == MPI_COMM_SELF) {
    local_.emplace(runtime, module, Membership(comm), wishes_, alarm_);
  }
}

Wishes Router::read_wishes(MPI_Comm comm) {
  const engine::Settings& settings = runtime_.process().environment().settings;
  std::optional<hier::Forced> own;
  try {
    own = read_algorithm_hint(comm);
  } catch (const BadParameter&) {
    bad_parameter_ = std::current_exception();
  }
  // Open MPI's own sums are not reproducible, so then no call may be left to it.
  return {own.value_or(settings.algorithm),
          own || settings.algorithm.rank_order || collgpu_get_parameters()->host_buffers};
}

int Router::call(const collgpu_call& arguments, collgpu_form form, MPI_Request* request) {
  if (bad_parameter_) {
    const int error = explain(bad_parameter_, {});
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
