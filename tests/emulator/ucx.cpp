#include "tests/emulator/ucx.h"

#include "device/pointer.h"
#include "tests/emulator/configuration.h"
#include "tests/emulator/failures.h"
#include "tests/emulator/memory.h"

#include <cfenv>
#include <dlfcn.h>
#include <thread>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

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

/// As several releases do when they rate a transport, or a protocol at its first use.
void divide_by_zero() { std::feraiseexcept(FE_DIVBYZERO); }

template <class... Arguments> ucs_status_t pass_on(const char* function, Arguments... arguments) {
  divide_by_zero();
  return emulator::should_fail(function) ? UCS_ERR_IO_ERROR
                                         : real<ucs_status_t(Arguments...)>(function)(arguments...);
}

ucs_status_ptr_t send_by(decltype(ucp_tag_send_nbx)* send, const char* function, ucp_ep_h ep,
                         const void* buffer, size_t count, ucp_tag_t tag,
                         ucp_request_param_t param) {
  divide_by_zero();
  const void* bytes = reach(buffer, count, param);
  return emulator::should_fail(function) ? UCS_STATUS_PTR(UCS_ERR_IO_ERROR)
                                         : send(ep, bytes, count, tag, &param);
}

} // namespace

ucs_status_t ucp_config_read(const char* prefix, const char* file, ucp_config_t** config) {
  return pass_on(__func__, prefix, file, config);
}

ucs_status_t ucp_config_modify(ucp_config_t* config, const char* name, const char* value) {
  return pass_on(__func__, config, name, value);
}

ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t* params,
                              const ucp_config_t* config, ucp_context_h* context) {
  return pass_on(__func__, major, minor, params, config, context);
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t* params,
                               ucp_worker_h* worker) {
  return pass_on(__func__, context, params, worker);
}

ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t** address, size_t* length) {
  return pass_on(__func__, worker, address, length);
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params, ucp_ep_h* ep) {
  return pass_on(__func__, worker, params, ep);
}

ucs_status_t ucp_request_check_status(void* request) {
  static auto* const check = real<decltype(ucp_request_check_status)>(__func__);
  const ucs_status_t status = check(request);
  return status == UCS_OK && emulator::should_fail(__func__) ? UCS_ERR_IO_ERROR : status;
}

ucs_status_t uct_query_components(uct_component_h** components, unsigned* count) {
  return pass_on(__func__, components, count);
}

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t* attr) {
  return pass_on(__func__, component, attr);
}

ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t* attr) {
  const ucs_status_t status = pass_on(__func__, context, attr);
  attr->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
  return status;
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t* params,
                         ucp_mem_h* memh_p) {
  ucp_mem_map_params_t on_host = *params;
  on_host.address = emulator::locate(collgpu::device::as_address(params->address), params->length);
  on_host.memory_type = UCS_MEMORY_TYPE_HOST;
  return pass_on(__func__, context, &on_host, memh_p);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t* param) {
  static auto* const send = real<decltype(ucp_tag_send_nbx)>(__func__);
  return send_by(send, __func__, ep, buffer, count, tag, *param);
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t* param) {
  static auto* const send = real<decltype(ucp_tag_send_sync_nbx)>(__func__);
  return send_by(send, __func__, ep, buffer, count, tag, *param);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t* param) {
  static auto* const receive = real<decltype(ucp_tag_recv_nbx)>(__func__);
  divide_by_zero();
  ucp_request_param_t on_host = *param;
  void* bytes = reach(buffer, count, on_host);
  return emulator::should_fail(__func__) ? UCS_STATUS_PTR(UCS_ERR_IO_ERROR)
                                         : receive(worker, bytes, count, tag, tag_mask, &on_host);
}

ucs_status_t ucm_set_event_handler(int events, int priority, ucm_event_callback_t cb, void* arg) {
  if (events != UCM_EVENT_MEM_TYPE_FREE) {
    return real<decltype(ucm_set_event_handler)>(__func__)(events, priority, cb, arg);
  }
  if (emulator::should_fail(__func__)) {
    return UCS_ERR_NO_MEMORY;
  }
  std::this_thread::sleep_for(
      std::chrono::milliseconds(std::stoi(emulator::setting("EMULATED_HOOK_MS", "0"))));
  callback = cb;
  callback_argument = arg;
  return UCS_OK;
}

void ucm_unset_event_handler(int events, ucm_event_callback_t cb, void* arg) {
  if (events == UCM_EVENT_MEM_TYPE_FREE) {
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
