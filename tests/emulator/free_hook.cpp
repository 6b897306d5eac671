#include "tests/emulator/free_hook.h"

#include "device/pointer.h"

#include <dlfcn.h>
#include <ucm/api/ucm.h>

namespace {

ucm_event_callback_t callback = nullptr;
void* callback_argument = nullptr;

template <class Function> Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libucm.so.0", RTLD_LAZY), name));
}

} // namespace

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
