#include "device/pointer.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>

namespace collgpu::device {
namespace {

/// Unlike its singular, cuPointerGetAttributes succeeds on memory that CUDA does not know.
template <class... Value>
CUresult query(uint64_t address, std::array<CUpointer_attribute, sizeof...(Value)> attributes,
               Value*... values) {
  std::array<void*, sizeof...(Value)> results{values...};
  return driver().cuPointerGetAttributes(attributes.size(), attributes.data(), results.data(),
                                         address);
}

/// A futex wait of no length has the kernel read a word, and does nothing else.
bool cpu_can_read(uint64_t address) {
  const timespec no_time{};
  return syscall(SYS_futex, address / sizeof(uint32_t) * sizeof(uint32_t), FUTEX_WAIT_PRIVATE, 0,
                 &no_time, nullptr, 0) == 0 ||
         errno != EFAULT;
}

} // namespace

Pointer inspect(const void* address) {
  Pointer pointer{.address = as_address(address)};
  if (!driver().present) {
    return pointer;
  }
  unsigned type = 0;
  unsigned managed = 0;
  const CUresult result =
      query(pointer.address,
            {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
             CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
             CU_POINTER_ATTRIBUTE_BUFFER_ID},
            &type, &managed, &pointer.context, &pointer.ordinal, &pointer.buffer_id);
  switch (result) {
  case CUDA_SUCCESS:
    pointer.on_device = type == CU_MEMORYTYPE_DEVICE || managed != 0;
    pointer.managed = managed != 0;
    return pointer;
  case CUDA_ERROR_NOT_INITIALIZED:
  case CUDA_ERROR_DEINITIALIZED:
  case CUDA_ERROR_STUB_LIBRARY:
  case CUDA_ERROR_NO_DEVICE:
  case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
  case CUDA_ERROR_INVALID_VALUE: // A null address.
    return pointer;
  default:
    return {
        .address = pointer.address, .on_device = !cpu_can_read(pointer.address), .error = result};
  }
}

uint64_t pinned_address(const void* host) {
  CUdeviceptr address = 0;
  unsigned type = 0;
  check(query(as_address(host),
              {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_POINTER}, &type,
              &address),
        "cuPointerGetAttributes");
  return type == CU_MEMORYTYPE_HOST ? address : 0;
}

std::optional<Shareable> share(uint64_t address) {
  Shareable allocation{};
  unsigned capable = 0;
  query(address,
        {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
         CU_POINTER_ATTRIBUTE_RANGE_SIZE},
        &capable, &allocation.base, &allocation.size);
  if (capable == 0 ||
      driver().cuIpcGetMemHandle(&allocation.handle, allocation.base) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return allocation;
}

} // namespace collgpu::device
