#include "tools/application.h"

#include "device/pointer.h"
#include "kernels/embed.h"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

COLLGPU_EMBED(collgpu_application_image, "src/tools/application_kernel.fatbin");

namespace collgpu::tools {
namespace {

using device::as_address;
using device::as_pointer;

std::shared_ptr<std::byte> allocate_vmm(size_t bytes) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  COLLGPU_APP_CUDA(cuCtxGetDevice, &properties.location.id);
  size_t page = 0;
  COLLGPU_APP_CUDA(cuMemGetAllocationGranularity, &page, &properties,
                   CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  const size_t size = (bytes + page - 1) / page * page;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr address = 0;
  COLLGPU_APP_CUDA(cuMemCreate, &handle, size, &properties, 0);
  COLLGPU_APP_CUDA(cuMemAddressReserve, &address, size, 0, 0, 0);
  COLLGPU_APP_CUDA(cuMemMap, address, size, 0, handle, 0);
  COLLGPU_APP_CUDA(cuMemRelease, handle);
  COLLGPU_APP_CUDA(cuMemSetAccess, address, size, &access, 1);
  return {as_pointer(address), [address, size](std::byte*) {
            COLLGPU_APP_CUDA(cuMemUnmap, address, size);
            COLLGPU_APP_CUDA(cuMemAddressFree, address, size);
          }};
}

std::shared_ptr<std::byte> allocate(Memory memory, size_t bytes) {
  CUdeviceptr address = 0;
  switch (memory) {
  case Memory::host:
    return {new std::byte[bytes], std::default_delete<std::byte[]>()};
  case Memory::pinned: {
    void* host = nullptr;
    COLLGPU_APP_CUDA(cuMemHostAlloc, &host, bytes, 0);
    return {static_cast<std::byte*>(host), device::driver().cuMemFreeHost};
  }
  case Memory::vmm:
    return allocate_vmm(bytes);
  case Memory::device:
    COLLGPU_APP_CUDA(cuMemAlloc, &address, bytes);
    break;
  case Memory::managed:
    COLLGPU_APP_CUDA(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
    break;
  case Memory::pool:
    COLLGPU_APP_CUDA(cuMemAllocAsync, &address, bytes, nullptr);
    ApplicationGpu::synchronise();
    break;
  }
  // A broken context cannot free, and has been reported already.
  return {as_pointer(address), [address](std::byte*) { device::driver().cuMemFree(address); }};
}

} // namespace

ApplicationGpu::ApplicationGpu(int local_rank) {
  int count = 0;
  CUcontext context = nullptr;
  COLLGPU_APP_CUDA(cuInit, 0);
  COLLGPU_APP_CUDA(cuDeviceGetCount, &count);
  COLLGPU_APP_CUDA(cuDeviceGet, &device_, local_rank % count);
  COLLGPU_APP_CUDA(cuDevicePrimaryCtxRetain, &context, device_);
  COLLGPU_APP_CUDA(cuCtxSetCurrent, context);
}

std::string ApplicationGpu::name() const {
  std::array<char, 256> name{};
  COLLGPU_APP_CUDA(cuDeviceGetName, name.data(), static_cast<int>(name.size()), device_);
  return name.data();
}

void ApplicationGpu::fill(void* words, uint64_t count, uint32_t value,
                          uint32_t delay_microseconds) {
  launch(1, 128, nullptr, {&words, &count, &value, &delay_microseconds});
}

void ApplicationGpu::occupy(uint32_t block_microseconds) {
  int multiprocessors = 0;
  COLLGPU_APP_CUDA(cuDeviceGetAttribute, &multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                   device_);
  if (other_stream_ == nullptr) {
    COLLGPU_APP_CUDA(cuStreamCreateWithPriority, &other_stream_, CU_STREAM_NON_BLOCKING, 0);
  }
  uint64_t none = 0;
  const unsigned waves = 1 + 2000 / block_microseconds;
  COLLGPU_APP_CUDA(cuStreamSynchronize, other_stream_);
  MPI_Barrier(MPI_COMM_WORLD);
  launch(waves * 4 * multiprocessors, 512, other_stream_,
         {&none, &none, &none, &block_microseconds});
  std::this_thread::sleep_for(std::chrono::microseconds(50)); // Until it has started.
}

void ApplicationGpu::launch(unsigned blocks, unsigned threads, CUstream stream,
                            std::array<void*, 4> arguments) {
  if (fill_ == nullptr) {
    CUmodule module = nullptr;
    COLLGPU_APP_CUDA(cuModuleLoadData, &module, collgpu_application_image);
    COLLGPU_APP_CUDA(cuModuleGetFunction, &fill_, module, "collgpu_fill");
  }
  COLLGPU_APP_CUDA(cuLaunchKernel, fill_, blocks, 1, 1, threads, 1, 1, 0, stream, arguments.data(),
                   nullptr);
}

void ApplicationGpu::synchronise() { COLLGPU_APP_CUDA(cuStreamSynchronize, nullptr); }

Allocation::Allocation(Memory memory, size_t bytes)
    : memory_(memory), data_(allocate(memory, bytes)) {}

void Allocation::write(size_t offset, const void* from, size_t bytes) const {
  copy(data() + offset, from, bytes);
}

void Allocation::read(size_t offset, void* to, size_t bytes) const {
  copy(to, data() + offset, bytes);
}

void Allocation::copy(void* to, const void* from, size_t bytes) const {
  if (memory_ == Memory::host) {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  } else {
    COLLGPU_APP_CUDA(cuMemcpyAsync, as_address(to), as_address(from), bytes, nullptr);
    ApplicationGpu::synchronise();
  }
}

int find_local_rank() {
  MPI_Comm node = MPI_COMM_NULL;
  int rank = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &rank);
  MPI_Comm_free(&node);
  return rank;
}

} // namespace collgpu::tools
