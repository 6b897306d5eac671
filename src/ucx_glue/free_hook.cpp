#include "ucx_glue/free_hook.h"

#include <ucm/api/ucm.h>

namespace collgpu::ucx {
namespace {

void handle(ucm_event_type_t /*type*/, ucm_event_t* event, void* hook) {
  static_cast<const FreeHook*>(hook)->fire(reinterpret_cast<uint64_t>(event->mem_type.address));
}

} // namespace

FreeHook::FreeHook(Callback on_free, void* owner) : on_free_(on_free), owner_(owner) {
  constexpr int kBeforeTheFree = -1;
  installation_ = std::async(std::launch::async, [this] {
    ucm_set_event_handler(UCM_EVENT_MEM_TYPE_FREE, kBeforeTheFree, handle, this);
  });
  (void)installs_within(std::chrono::milliseconds(40));
}

FreeHook::~FreeHook() {
  installation_.wait();
  ucm_unset_event_handler(UCM_EVENT_MEM_TYPE_FREE, handle, this);
}

} // namespace collgpu::ucx
