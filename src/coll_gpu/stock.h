// The collectives that a communicator had before us.
#pragma once

#include "coll_gpu/reading.h"

#include <memory>

namespace collgpu::component {

/// A request of another component's. A collective's must be complete when it is dropped.
struct FreeRequest {
  using pointer = MPI_Request;
  void operator()(MPI_Request request) const { collgpu_free_request(request); }
};
using StockRequest = std::unique_ptr<MPI_Request, FreeRequest>;

/// All buffers must be on the host.
class Stock {
public:
  Stock(collgpu_module* module, const Membership& membership)
      : module_(module), membership_(membership) {}

  /// Gives an MPI status.
  int call(const collgpu_call& arguments);
  /// The nonblocking and the persistent form, for the application.
  int make_request(const collgpu_call& arguments, collgpu_form form, MPI_Request* request) const;
  /// The same for our own use: it throws, and the request takes no heed of an alarm.
  [[nodiscard]] StockRequest request_for(const collgpu_call& arguments, collgpu_form form) const;

  /// Stock algorithms call back into the communicator, which must pass those calls straight on.
  [[nodiscard]] bool is_in_call() const { return in_call_; }
  [[nodiscard]] const Membership& membership() const { return membership_; }

private:
  collgpu_module* module_;
  Membership membership_;
  bool in_call_ = false;
};

} // namespace collgpu::component
