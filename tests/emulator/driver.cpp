// The part of the CUDA driver's interface that the product and its tests use.
#include "device/pointer.h"
#include "tests/emulator/configuration.h"
#include "tests/emulator/failures.h"
#include "tests/emulator/kernels.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/stream.h"
#include "tests/emulator/ucx.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <vector>

using namespace emulator;
using collgpu::device::as_address;

struct CUctx_st {
  int device = 0;
  Stream* default_stream = nullptr; ///< Null until the context is first retained.
};

struct CUevent_st {
  std::shared_ptr<std::atomic<bool>> reached = std::make_shared<std::atomic<bool>>(true);
};

namespace {

constexpr int kMultiprocessors = 12;

std::atomic<bool> initialised = false;
std::mutex reset_mutex;
std::array<CUctx_st, 16> contexts;
thread_local std::vector<CUcontext> context_stack;

CUcontext current() { return context_stack.empty() ? nullptr : context_stack.back(); }

Stream& stream_of(CUstream stream) {
  const bool is_default = stream == nullptr || stream == CU_STREAM_LEGACY;
  return is_default ? *current()->default_stream : *reinterpret_cast<Stream*>(stream);
}

template <class Body> CUresult fallible(const char* function, Body body) {
  if (should_fail(function)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  if constexpr (std::is_void_v<decltype(body())>) {
    body();
    return CUDA_SUCCESS;
  } else {
    return body();
  }
}

/// Runs the body of a function that needs a context.
template <class Body> CUresult in_context(const char* function, Body body) {
  return current() == nullptr ? CUDA_ERROR_INVALID_CONTEXT : fallible(function, body);
}

/// A driver that cannot say or set the context has lost it, and its mappings with it.
template <class Body> CUresult switching_context(const char* function, Body body) {
  const CUresult result = fallible(function, body);
  if (result != CUDA_SUCCESS) {
    disown_imports();
  }
  return result;
}

bool has_room(size_t bytes) { return device_bytes_in_use() + bytes <= memory_bytes(); }

template <class T, class Value> CUresult give(T* result, Value value) {
  *result = static_cast<T>(value);
  return CUDA_SUCCESS;
}

CUresult allocate_as(const char* function, Kind kind, CUdeviceptr* address, size_t size) {
  return in_context(function, [&] {
    return kind == Kind::pinned || has_room(size)
               ? give(address, allocate(kind, size, current()->device))
               : CUDA_ERROR_OUT_OF_MEMORY;
  });
}

void describe(const Region& region, uint64_t address, CUpointer_attribute attribute, void* value) {
  const auto set = [&]<class T>(T known) { std::memcpy(value, &known, sizeof(T)); };
  const bool known = region.id != 0;
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    return set(!known             ? 0U
               : region.on_host() ? unsigned{CU_MEMORYTYPE_HOST}
                                  : unsigned{CU_MEMORYTYPE_DEVICE});
  case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    return set(region.kind == Kind::managed);
  case CU_POINTER_ATTRIBUTE_CONTEXT:
    return set(known && region.kind != Kind::pool_or_vmm ? &contexts.at(region.device) : nullptr);
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    return set(region.device);
  case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    return set(region.id);
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    return set(known ? address : 0);
  case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    return set(known && region.kind == Kind::plain);
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    return set(region.address);
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    return set(region.size);
  default:
    fault("a pointer attribute is not emulated");
  }
}

void launch_fill(Stream& stream, void** arguments) {
  stream.add([words = *static_cast<uint64_t*>(arguments[0]),
              count = *static_cast<uint64_t*>(arguments[1]),
              value = *static_cast<uint32_t*>(arguments[2]),
              delay = *static_cast<uint32_t*>(arguments[3])] {
    std::this_thread::sleep_for(std::chrono::microseconds(delay));
    if (count != 0) {
      std::fill_n(reinterpret_cast<uint32_t*>(locate(words, count * sizeof value)), count, value);
    }
  });
}

} // namespace

// Errors, devices and contexts

CUresult cuGetErrorName(CUresult error, const char** name) {
  return give(name, error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
                    : error == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED
                        ? "CUDA_ERROR_PEER_ACCESS_UNSUPPORTED"
                        : nullptr);
}
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "emulated"); }
CUresult cuInit(unsigned) {
  initialised = true;
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) {
  return initialised ? give(count, gpu_count()) : CUDA_ERROR_NOT_INITIALIZED;
}
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char* name, int length, CUdevice) {
  std::strncpy(name, "an emulated GPU", length);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetPCIBusId(char* text, int length, CUdevice device) {
  return fallible("cuDeviceGetPCIBusId",
                  [&] { std::strncpy(text, bus_id_of(node_gpu(device)).c_str(), length - 1); });
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice from, CUdevice to) {
  return give(can, link_between(node_gpu(from), node_gpu(to)) != '0');
}
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  *uuid = {};
  gethostname(&uuid->bytes[1], sizeof uuid->bytes - 1);
  return fallible("cuDeviceGetUuid", [&] { return give(&uuid->bytes[0], node_gpu(device)); });
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  if (should_fail("cuDeviceGetAttribute")) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return give(value, kMultiprocessors);
  case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
    return give(value, 40 << 20);
  case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
    return give(value, under_mps());
  default:
    fault("a device attribute is not emulated");
  }
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  CUctx_st& primary = contexts.at(device);
  if (primary.default_stream == nullptr) {
    primary = {device, new Stream};
  }
  return fallible("cuDevicePrimaryCtxRetain", [&] { *context = &primary; });
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  const std::scoped_lock lock(reset_mutex);
  release_all(device);
  return CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  *flags = 0;
  return give(active, contexts.at(device).default_stream != nullptr);
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  return switching_context("cuCtxGetCurrent", [&] { *context = current(); });
}
CUresult cuCtxSetCurrent(CUcontext context) {
  context_stack.assign(context != nullptr ? 1 : 0, context);
  return CUDA_SUCCESS;
}
CUresult cuCtxPushCurrent(CUcontext context) {
  return switching_context("cuCtxPushCurrent", [&] { context_stack.push_back(context); });
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = current();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxSynchronize() { return in_context("cuCtxSynchronize", Stream::synchronise_all); }
CUresult cuCtxGetDevice(CUdevice* device) {
  return in_context("cuCtxGetDevice", [&] { *device = current()->device; });
}

// Memory

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  if (!initialised) {
    return CUDA_ERROR_NOT_INITIALIZED;
  }
  return fallible("cuPointerGetAttributes", [&] {
    const Region region = find_region(address).value_or(Region{});
    for (unsigned i = 0; i < count; ++i) {
      describe(region, address, attributes[i], values[i]);
    }
  });
}
CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = memory_bytes();
  return give(free, memory_bytes() - device_bytes_in_use());
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return allocate_as("cuMemAlloc", Kind::plain, address, size);
}
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned) {
  return allocate_as("cuMemAllocManaged", Kind::managed, address, size);
}
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t size, CUstream) {
  return allocate_as("cuMemAllocAsync", Kind::pool_or_vmm, address, size);
}
CUresult cuMemHostAlloc(void** host, size_t size, unsigned) {
  return allocate_as("cuMemHostAlloc", Kind::pinned, reinterpret_cast<CUdeviceptr*>(host), size);
}
CUresult cuMemFree(CUdeviceptr address) {
  announce_free(address);
  Stream::synchronise_all();
  release(address);
  return CUDA_SUCCESS;
}
CUresult cuMemFreeHost(void* host) { return cuMemFree(as_address(host)); }
CUresult cuMemHostRegister(void* host, size_t size, unsigned) {
  return in_context("cuMemHostRegister",
                    [&] { adopt(Kind::registered, as_address(host), size, current()->device); });
}
CUresult cuMemHostUnregister(void* host) { return cuMemFree(as_address(host)); }

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return give(bytes, 2 << 20);
}
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t, const CUmemAllocationProp*,
                     unsigned long long) {
  return give(handle, 1);
}
CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t, CUdeviceptr,
                             unsigned long long) {
  return give(address,
              as_address(mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)));
}
CUresult cuMemMap(CUdeviceptr address, size_t size, size_t, CUmemGenericAllocationHandle,
                  unsigned long long) {
  return in_context("cuMemMap",
                    [&] { adopt(Kind::pool_or_vmm, address, size, current()->device); });
}
CUresult cuMemRelease(CUmemGenericAllocationHandle) { return CUDA_SUCCESS; }
CUresult cuMemSetAccess(CUdeviceptr, size_t, const CUmemAccessDesc*, size_t) {
  return CUDA_SUCCESS;
}
CUresult cuMemUnmap(CUdeviceptr address, size_t) { return cuMemFree(address); }
CUresult cuMemAddressFree(CUdeviceptr, size_t) { return CUDA_SUCCESS; }

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return in_context("cuIpcGetMemHandle",
                    [&] { *handle = export_region(find_region(address).value()); });
}
CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned) {
  return in_context("cuIpcOpenMemHandle",
                    [&] { return import_region(handle, current()->device, address); });
}
CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  // Another thread may have reset the device since the caller looked.
  const std::scoped_lock lock(reset_mutex);
  const std::optional<Region> region = find_region(address);
  if (current() == nullptr || !region || region->kind != Kind::imported) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  release(address);
  return CUDA_SUCCESS;
}

// Streams and their work

CUresult cuCtxGetStreamPriorityRange(int* lowest, int* highest) {
  *lowest = 0;
  return fallible("cuCtxGetStreamPriorityRange", [&] { *highest = -1; });
}
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) {
  return in_context("cuStreamCreateWithPriority", [&] {
    return has_room(1 << 20) ? give(stream, reinterpret_cast<CUstream>(new Stream))
                             : CUDA_ERROR_OUT_OF_MEMORY;
  });
}
CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }
CUresult cuStreamQuery(CUstream stream) {
  return in_context("cuStreamQuery",
                    [&] { return stream_of(stream).idle() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; });
}
CUresult cuStreamSynchronize(CUstream stream) {
  return in_context("cuStreamSynchronize", [&] { stream_of(stream).synchronise(); });
}
CUresult cuEventCreate(CUevent* event, unsigned) {
  return in_context("cuEventCreate", [&] { *event = new CUevent_st; });
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context("cuEventRecord", [&] {
    event->reached = std::make_shared<std::atomic<bool>>(false);
    stream_of(stream).add([reached = event->reached] { *reached = true; });
  });
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return in_context("cuStreamWaitEvent", [&] {
    stream_of(stream).add([reached = event->reached] {
      while (!*reached) {
        std::this_thread::yield();
      }
    });
  });
}
CUresult cuEventQuery(CUevent event) {
  return in_context("cuEventQuery",
                    [&] { return *event->reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; });
}
CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return in_context("cuMemcpyAsync", [&] {
    stream_of(stream).add([=] { std::memmove(locate(to, size), locate(from, size), size); });
  });
}
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  return in_context("cuMemcpy2DAsync", [&] {
    stream_of(stream).add([rows = *copy] {
      for (size_t row = 0; row < rows.Height; ++row) {
        std::memcpy(locate(rows.dstDevice + row * rows.dstPitch, rows.WidthInBytes),
                    locate(rows.srcDevice + row * rows.srcPitch, rows.WidthInBytes),
                    rows.WidthInBytes);
      }
    });
  });
}
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream stream) {
  return in_context("cuMemsetD8Async", [&] {
    stream_of(stream).add([=] { std::memset(locate(address, size), value, size); });
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  return in_context("cuModuleLoadData", [&] {
    Stream::synchronise_all();
    *module = nullptr;
  });
}
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  static int fill = 0;
  return fallible("cuModuleGetFunction", [&] {
    *function = std::string_view(name) == "collgpu_fill"
                    ? reinterpret_cast<CUfunction>(&fill)
                    : reinterpret_cast<CUfunction>(find_kernel(name));
  });
}
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads,
                        unsigned, unsigned, unsigned, CUstream stream, void** arguments,
                        void** extra) {
  const CUresult result = in_context("cuLaunchKernel", [&] {
    if (arguments != nullptr) {
      launch_fill(stream_of(stream), arguments);
      return;
    }
    const auto kernel = reinterpret_cast<Kernel>(function);
    const bool takes_turns = kernel == find_kernel("collgpu_copy");
    const unsigned resident = kMultiprocessors * collgpu::kernels::kBlocksPerMultiprocessor;
    if (blocks == 0 || blocks > most_blocks(takes_turns ? blocks : resident)) {
      fault("a grid is empty, or too large");
    }
    Argument argument{};
    std::memcpy(&argument, extra[1], *static_cast<size_t*>(extra[3]));
    static const std::chrono::microseconds wait(std::stoi(setting("EMULATED_CROWDED_US", "0")));
    stream_of(stream).add([=] {
      std::this_thread::sleep_for(wait);
      kernel(argument, blocks, threads);
    });
    // A stream's usual lateness must not pass for crowding.
    if (wait.count() == 0 && argument.launch.header.bytes == 0) {
      stream_of(stream).synchronise();
    }
  });
  if (result == CUDA_SUCCESS && launches_block()) {
    stream_of(stream).synchronise();
  }
  return result;
}
