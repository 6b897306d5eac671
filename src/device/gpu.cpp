#include "device/gpu.h"

#include "base/float_modes.h"
#include "device/queue.h"
#include "kernels/launch_writer.h"

#include <cstring>

namespace collgpu::device {

ContextScope::ContextScope(CUcontext context) {
  CUcontext current = nullptr;
  COLLGPU_CUDA(cuCtxGetCurrent, &current);
  if (current != context) {
    COLLGPU_CUDA(cuCtxPushCurrent, context);
    pushed_ = true;
  }
}

ContextScope::~ContextScope() {
  if (pushed_) {
    CUcontext popped = nullptr;
    driver().cuCtxPopCurrent(&popped);
  }
}

Gpu::Gpu(CUcontext context) : context_(context) {
  const ContextScope scope(context);
  CUdevice device = 0;
  CUuuid uuid{};
  int multiprocessors = 0;
  COLLGPU_CUDA(cuCtxGetDevice, &device);
  COLLGPU_CUDA(cuDeviceGetUuid_v2, &uuid, device); // The first version confuses MIG instances.
  COLLGPU_CUDA(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
               device);
  COLLGPU_CUDA(cuDeviceGetAttribute, &cache_bytes_, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device);
  COLLGPU_CUDA(cuDeviceGetPCIBusId, bus_id_.data(), static_cast<int>(bus_id_.size()), device);
  std::memcpy(uuid_.data(), &uuid, sizeof uuid);
  key_ = static_cast<uint32_t>(std::hash<std::string_view>{}({uuid_.data(), uuid_.size()})) | 1;
  block_capacity_ = multiprocessors * static_cast<int>(kernels::kBlocksPerMultiprocessor);

  // Drivers before CUDA 12.3 do not know the attribute. Assuming no MPS is slower but safe.
  constexpr auto kMpsEnabled = static_cast<CUdevice_attribute>(133);
  int mps = 0;
  under_mps_ = driver().cuDeviceGetAttribute(&mps, kMpsEnabled, device) == CUDA_SUCCESS && mps != 0;

  sentinel_ = inspect(allocate_pinned(1));
  sentinel_.require_answer();
}

Gpu::~Gpu() {
  try {
    if (alive()) {
      const ContextScope scope(context_);
      for (auto release = releases_.rbegin(); release != releases_.rend(); ++release) {
        (*release)();
      }
    }
  } catch (const std::exception&) {
    // A context that cannot be made current has nothing left to release.
  }
}

bool Gpu::alive() const {
  const Pointer now = inspect(as_pointer(sentinel_.address));
  return now.buffer_id == sentinel_.buffer_id || now.error != CUDA_SUCCESS;
}

bool Gpu::default_stream_idle() const {
  const ContextScope scope(context_);
  return stream_idle(CU_STREAM_LEGACY);
}

void Gpu::load_kernels() {
  const std::scoped_lock lock(mutex_);
  if (!kernels_.empty()) {
    return;
  }
  const ContextScope scope(context_);
  const base::StandardFloatModes modes; // On a newer GPU, this runs the driver's compiler.
  CUmodule module = nullptr;
  COLLGPU_CUDA(cuModuleLoadData, &module, kernels::kernel_image());
  on_release([module] { driver().cuModuleUnload(module); });
  std::vector<CUfunction> loaded;
  for (const char* name : kernels::kernel_names()) {
    COLLGPU_CUDA(cuModuleGetFunction, &loaded.emplace_back(), module, name);
  }
  kernels_ = std::move(loaded);
}

bool Gpu::try_to_load_kernels() {
  const std::scoped_lock lock(mutex_);
  try {
    if (!lacks_kernels_) {
      load_kernels();
    }
  } catch (const std::runtime_error&) {
    lacks_kernels_ = true;
  }
  return !kernels_.empty();
}

uint64_t Gpu::allocate(size_t bytes) {
  const ContextScope scope(context_);
  CUdeviceptr address = 0;
  COLLGPU_CUDA(cuMemAlloc, &address, bytes);
  on_release([address] { driver().cuMemFree(address); });
  return address;
}

std::byte* Gpu::allocate_pinned(size_t bytes) {
  const ContextScope scope(context_);
  void* host = nullptr;
  COLLGPU_CUDA(cuMemHostAlloc, &host, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  on_release([host] { driver().cuMemFreeHost(host); });
  return static_cast<std::byte*>(host);
}

uint64_t Gpu::pin(void* host, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const ContextScope scope(context_);
  if (const uint64_t address = pinned_address(host); address != 0) {
    return address;
  }
  COLLGPU_CUDA(cuMemHostRegister, host, bytes,
               CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  on_release([host] { driver().cuMemHostUnregister(host); });
  return pinned_address(host);
}

CUstream Gpu::create_stream() {
  const ContextScope scope(context_);
  int lowest = 0;
  int highest = 0;
  CUstream stream = nullptr;
  COLLGPU_CUDA(cuCtxGetStreamPriorityRange, &lowest, &highest);
  const CUresult result =
      driver().cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, highest);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    return CU_STREAM_LEGACY;
  }
  check(result, "cuStreamCreateWithPriority");
  on_release([stream] { driver().cuStreamDestroy(stream); });
  return stream;
}

CUevent Gpu::create_event() {
  const ContextScope scope(context_);
  CUevent event = nullptr;
  COLLGPU_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  on_release([event] { driver().cuEventDestroy(event); });
  return event;
}

Queue& Gpu::queue(int number) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Queue>& queue = queues_[number];
  if (!queue) {
    queue = std::make_unique<Queue>(*this);
  }
  return *queue;
}

void Gpu::on_release(std::function<void()> release) {
  const std::scoped_lock lock(mutex_);
  releases_.push_back(std::move(release));
}

std::shared_ptr<Gpu> Gpus::find(const Pointer& pointer) {
  if (!pointer.on_device) {
    return nullptr;
  }
  pointer.require_answer();
  // Memory without a context is used through the caller's if that is on its device, and otherwise
  // through the device's primary context.
  CUcontext context = pointer.context;
  CUdevice device = 0;
  bool retained = false;
  if (context == nullptr) {
    if (driver().cuCtxGetDevice(&device) == CUDA_SUCCESS && device == pointer.ordinal) {
      COLLGPU_CUDA(cuCtxGetCurrent, &context);
    } else {
      COLLGPU_CUDA(cuDevicePrimaryCtxRetain, &context, pointer.ordinal);
      retained = true;
    }
  }

  const std::scoped_lock lock(mutex_);
  const bool is_witness = pointer.context != nullptr && pointer.buffer_id == witness_;
  for (const std::shared_ptr<Gpu>& gpu : known_) {
    if (gpu->context() == context && (is_witness || gpu->alive())) {
      witness_ = pointer.buffer_id;
      if (retained) {
        driver().cuDevicePrimaryCtxRelease(pointer.ordinal);
      }
      return gpu;
    }
  }
  // A reference taken above is kept, or the context might end with our resources in it.
  std::erase_if(known_, [](const std::shared_ptr<Gpu>& gpu) { return !gpu->alive(); });
  return known_.emplace_back(std::make_shared<Gpu>(context));
}

} // namespace collgpu::device
