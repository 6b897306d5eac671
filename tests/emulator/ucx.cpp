#include "tests/emulator/ucx.h"

#include "device/pointer.h"
#include "tests/emulator/configuration.h"
#include "tests/emulator/memory.h"

#include <dlfcn.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>

namespace {

ucm_event_callback_t callback = nullptr;
void* callback_argument = nullptr;

template <class Function> Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libucp.so.0", RTLD_LAZY), name));
}

/// Turns a request for device memory into one for the bytes behind it.
void* reach(const void* buffer, size_t bytes, ucp_request_param_t& parameters) {
  if ((parameters.op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE) == 0 ||
      parameters.memory_type != UCS_MEMORY_TYPE_CUDA) {
    return const_cast<void*>(buffer);
  }
  parameters.memory_type = UCS_MEMORY_TYPE_HOST;
  return emulator::locate(collgpu::device::as_address(buffer), bytes);
}

} // namespace

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t* attr) {
  const ucs_status_t status = real<decltype(ucp_context_query)>(__func__)(context, attr);
  attr->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
  return status;
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params,
                         ucp_mem_h* memh_p) {
  ucp_mem_map_params_t on_host = *params;
  on_host.address = emulator::locate(collgpu::device::as_address(params->address), params->length);
  on_host.memory_type = UCS_MEMORY_TYPE_HOST;
  return emulator::should_fail(__func__)
             ? UCS_ERR_IO_ERROR
             : real<decltype(ucp_mem_map)>(__func__)(context, &on_host, memh_p);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t* param) {
  static auto* const send = real<decltype(ucp_tag_send_nbx)>(__func__);
  ucp_request_param_t on_host = *param;
  const void* bytes = reach(buffer, count, on_host);
  return count != 0 && emulator::should_fail(__func__) ? UCS_STATUS_PTR(UCS_ERR_IO_ERROR)
                                                       : send(ep, bytes, count, tag, &on_host);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t* param) {
  static auto* const receive = real<decltype(ucp_tag_recv_nbx)>(__func__);
  ucp_request_param_t on_host = *param;
  void* bytes = reach(buffer, count, on_host);
  return receive(worker, bytes, count, tag, tag_mask, &on_host);
}

ucs_status_t ucm_set_event_handler(int events, int priority, ucm_event_callback_t cb, void* arg) {
  if (events != UCM_EVENT_MEM_TYPE_FREE) {
    return real<decltype(ucm_set_event_handler)>(__func__)(events, priority, cb, arg);
  }
  callback = cb;
  callback_argument = arg;
  return UCS_OK;
}

void ucm_unset_event_handler(int events, ucm_event_callback_t cb, void* arg) {
  if (cb == callback) {
    callback = nullptr;
  } else {
    real<decltype(ucm_unset_event_handler)>(__func__)(events, cb, arg);
  }
}

void emulator::announce_free(uint64_t address) {
  if (callback != nullptr) {
    ucm_event_t event{};
    event.mem_type.address = collgpu::device::as_pointer(address);
    callback(UCM_EVENT_MEM_TYPE_FREE, &event, callback_argument);
  }
}
