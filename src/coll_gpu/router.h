// All that we keep for a communicator.
#pragma once

#include "coll_gpu/blocking.h"
#include "coll_gpu/nonblocking.h"
#include "coll_gpu/persistent.h"

namespace collgpu::component {

class Router {
public:
  Router(Runtime& runtime, collgpu_module* module, MPI_Comm comm);

  /// Gives an MPI status. It throws only if the other ranks are left waiting.
  int call(const collgpu_call& arguments, collgpu_form form, MPI_Request* request);

private:
  struct Orders {
    Wishes wishes;
    std::exception_ptr bad_parameter;
  };

  static Orders read_orders(Runtime& runtime, MPI_Comm comm);

  Runtime& runtime_;
  Orders orders_;
  Alarm alarm_;
  BlockingCalls blocking_;
  NonblockingCalls nonblocking_;
  PersistentCalls persistent_;
  /// For MPI_Reduce_local, which comes through MPI_COMM_SELF beside that one's own calls.
  std::optional<BlockingCalls> local_;
};

} // namespace collgpu::component
