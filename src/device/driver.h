// The CUDA driver, loaded at run time so that the component also works where there is none.
#pragma once

#include <cuda.h>

#include <stdexcept>

// cuda.h maps some of these names to versioned symbols, and every use below follows it.
#define COLLGPU_DRIVER_FUNCTIONS(X)                                                                \
  X(cuGetErrorName)                                                                                \
  X(cuGetErrorString)                                                                              \
  X(cuPointerGetAttributes)                                                                        \
  X(cuCtxGetCurrent)                                                                               \
  X(cuCtxGetDevice)                                                                                \
  X(cuCtxPushCurrent)                                                                              \
  X(cuCtxPopCurrent)                                                                               \
  X(cuCtxGetStreamPriorityRange)                                                                   \
  X(cuDevicePrimaryCtxRetain)                                                                      \
  X(cuDevicePrimaryCtxRelease)                                                                     \
  X(cuDeviceGetAttribute)                                                                          \
  X(cuDeviceGetPCIBusId)                                                                           \
  X(cuDeviceGetUuid_v2)                                                                            \
  X(cuMemAlloc)                                                                                    \
  X(cuMemFree)                                                                                     \
  X(cuMemHostAlloc)                                                                                \
  X(cuMemFreeHost)                                                                                 \
  X(cuMemHostRegister)                                                                             \
  X(cuMemHostUnregister)                                                                           \
  X(cuMemcpyAsync)                                                                                 \
  X(cuMemcpy2DAsync)                                                                               \
  X(cuMemsetD8Async)                                                                               \
  X(cuIpcGetMemHandle)                                                                             \
  X(cuIpcOpenMemHandle)                                                                            \
  X(cuIpcCloseMemHandle)                                                                           \
  X(cuStreamCreateWithPriority)                                                                    \
  X(cuStreamDestroy)                                                                               \
  X(cuStreamWaitEvent)                                                                             \
  X(cuStreamQuery)                                                                                 \
  X(cuEventCreate)                                                                                 \
  X(cuEventRecord)                                                                                 \
  X(cuEventQuery)                                                                                  \
  X(cuEventDestroy)                                                                                \
  X(cuThreadExchangeStreamCaptureMode)                                                             \
  X(cuModuleLoadData)                                                                              \
  X(cuModuleUnload)                                                                                \
  X(cuModuleGetFunction)                                                                           \
  X(cuLaunchKernel)

#define COLLGPU_STRING(TEXT) #TEXT
#define COLLGPU_SYMBOL(FUNCTION) COLLGPU_STRING(FUNCTION)

/// Calls a driver function that must succeed.
#define COLLGPU_CUDA(FUNCTION, ...)                                                                \
  ::collgpu::device::check(::collgpu::device::driver().FUNCTION(__VA_ARGS__), #FUNCTION)

namespace collgpu::device {

struct Driver {
  bool present = false; ///< If not, the functions are null.
#define COLLGPU_DECLARE(FUNCTION) decltype(&::FUNCTION) FUNCTION = nullptr;
  COLLGPU_DRIVER_FUNCTIONS(COLLGPU_DECLARE)
#undef COLLGPU_DECLARE
};

/// Loads the library on first use. That does not initialise CUDA, and neither do we.
const Driver& driver();

/// Throws if the driver or the symbol is missing.
void* find_symbol(const char* symbol);

/// For threads of ours, whose calls would otherwise spoil a graph that the application is
/// capturing.
void relax_stream_capture();

[[noreturn]] void fail(CUresult result, const char* function);

inline void check(CUresult result, const char* function) {
  if (result != CUDA_SUCCESS) {
    fail(result, function);
  }
}

/// Takes the result of a query. Throws if the work has failed.
inline bool is_ready(CUresult result, const char* function) {
  if (result != CUDA_ERROR_NOT_READY) {
    check(result, function);
  }
  return result == CUDA_SUCCESS;
}

} // namespace collgpu::device
