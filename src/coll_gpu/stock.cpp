#include "coll_gpu/stock.h"

#include "coll_gpu/errors.h"

#include <utility>

namespace collgpu::component {
namespace {

/// Open MPI picks its Allgatherv by the size of the send type and the receive counts. So where the
/// types differ in size, ranks pick different ones and hang. In place it looks at the receive type.
bool would_hang(const collgpu_call& call, const Membership& membership) {
  return call.kind == collgpu_allgatherv && membership.remote_size == 0 &&
         call.send.data != MPI_IN_PLACE &&
         collgpu_get_type_facts(call.send.type).size !=
             collgpu_get_type_facts(call.receive.type).size;
}

} // namespace

int Stock::call(const collgpu_call& arguments) {
  if (arguments.kind == collgpu_reduce_local) { // Any number of threads may be in this one.
    return collgpu_call_stock(module_, &arguments, collgpu_blocking, nullptr);
  }
  if (would_hang(arguments, membership_)) {
    const collgpu_buffer own = block_of(arguments.receive, membership_.rank);
    collgpu_call in_place = arguments;
    in_place.send.data = MPI_IN_PLACE;
    const int status = collgpu_copy_on_host(&arguments.send, &own);
    return status == MPI_SUCCESS ? call(in_place) : status;
  }
  const bool was_in_call = std::exchange(in_call_, true);
  const int status = collgpu_call_stock(module_, &arguments, collgpu_blocking, nullptr);
  in_call_ = was_in_call;
  return status;
}

int Stock::make_request(const collgpu_call& arguments, collgpu_form form,
                        MPI_Request* request) const {
  const int status = collgpu_call_stock(module_, &arguments, form, request);
  if (status == MPI_SUCCESS) {
    collgpu_oversee_request(*request);
  }
  return status;
}

StockRequest Stock::request_for(const collgpu_call& arguments, collgpu_form form) const {
  MPI_Request request = nullptr;
  check(collgpu_call_stock(module_, &arguments, form, &request), "Open MPI's own collective");
  return StockRequest(request);
}

} // namespace collgpu::component
