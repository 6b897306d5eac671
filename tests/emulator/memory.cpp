#include "tests/emulator/memory.h"

#include "device/pointer.h"
#include "tests/emulator/configuration.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <utility>

namespace emulator {
namespace {

using collgpu::device::as_address;
using collgpu::device::as_pointer;

/// A page before the bytes counts the processes that have them mapped.
constexpr size_t kPage = 4096;

struct Handle {
  pid_t process;
  int file;
  int device;
  size_t size;
};

std::mutex mutex;
std::map<uint64_t, Region>& regions = *new std::map<uint64_t, Region>; // Streams outlive main.
uint64_t last_id = 0;

std::byte* map(size_t size, int protection, int flags, int file) {
  void* mapped = mmap(nullptr, size, protection, flags, file, 0);
  if (mapped == MAP_FAILED) {
    fault("mmap failed");
  }
  return static_cast<std::byte*>(mapped);
}

uint64_t reserve(size_t size) {
  return as_address(map(size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

std::atomic<int>& importers(const Region& region) {
  return *reinterpret_cast<std::atomic<int>*>(region.bytes - kPage);
}

Region add(Region region) {
  const std::scoped_lock lock(mutex);
  region.id = ++last_id;
  return regions[region.address] = region;
}

void remove(const Region& region) {
  if (region.kind == Kind::imported && !region.disowned) {
    --importers(region);
  }
  if (region.kind != Kind::registered) {
    munmap(region.bytes - kPage, kPage + region.size);
    munmap(as_pointer(region.address),
           as_pointer(region.address) == region.bytes ? 0 : region.size);
    close(region.file);
  }
}

} // namespace

std::optional<Region> find_region(uint64_t address) {
  const std::scoped_lock lock(mutex);
  const auto after = regions.upper_bound(address);
  if (after == regions.begin() || !std::prev(after)->second.holds(address, 1)) {
    return std::nullopt;
  }
  return std::prev(after)->second;
}

std::byte* locate(uint64_t address, size_t length) {
  const std::optional<Region> region = find_region(address);
  if (region && !region->holds(address, length)) {
    fault("a copy runs past the end of an allocation");
  }
  return region ? region->bytes + (address - region->address) : as_pointer(address);
}

uint64_t adopt(Kind kind, uint64_t address, size_t size, int device) {
  if (kind == Kind::registered) {
    return add({address, size, as_pointer(address), kind, device}).address;
  }
  const int file = memfd_create("emulated-gpu", MFD_CLOEXEC);
  if (ftruncate(file, static_cast<off_t>(kPage + size)) != 0) {
    fault("ftruncate failed");
  }
  std::byte* bytes = map(kPage + size, PROT_READ | PROT_WRITE, MAP_SHARED, file) + kPage;
  std::memset(bytes, 0xEE, std::min<size_t>(size, 2 << 20)); // New memory is not zero.
  return add({address != 0 ? address : as_address(bytes), size, bytes, kind, device, 0, file})
      .address;
}

uint64_t allocate(Kind kind, size_t size, int device) {
  const bool cpu_can_touch = kind == Kind::managed || kind == Kind::pinned;
  return adopt(kind, cpu_can_touch ? 0 : reserve(size), size, device);
}

void release(uint64_t address) {
  const std::scoped_lock lock(mutex);
  const auto found = regions.find(address);
  if (found == regions.end()) {
    fault("freeing an address that is not allocated");
  }
  if (found->second.kind == Kind::plain && importers(found->second) != 0) {
    fault("freeing memory that another process has mapped");
  }
  remove(found->second);
  regions.erase(found);
}

void release_all(int device) {
  const std::scoped_lock lock(mutex);
  std::erase_if(regions, [&](const auto& entry) {
    if (entry.second.device == device) {
      remove(entry.second);
    }
    return entry.second.device == device;
  });
}

void disown_imports() {
  const std::scoped_lock lock(mutex);
  for (auto& [address, region] : regions) {
    if (region.kind == Kind::imported && !std::exchange(region.disowned, true)) {
      --importers(region);
    }
  }
}

size_t device_bytes_in_use() {
  const std::scoped_lock lock(mutex);
  size_t total = 0;
  for (const auto& [address, region] : regions) {
    total += region.on_host() || region.kind == Kind::imported ? 0 : region.size;
  }
  return total;
}

CUipcMemHandle export_region(const Region& region) {
  const Handle handle{getpid(), region.file, node_gpu(region.device), region.size};
  CUipcMemHandle exported{};
  std::memcpy(&exported, &handle, sizeof handle);
  return exported;
}

CUresult import_region(const CUipcMemHandle& exported, int device, CUdeviceptr* address) {
  Handle handle{};
  std::memcpy(&handle, &exported, sizeof handle);
  const char link = link_between(node_gpu(device), handle.device);
  if (link == '0' || handle.process == getpid()) {
    return link == '0' ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED : CUDA_ERROR_INVALID_CONTEXT;
  }
  const std::string path =
      "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file == -1) {
    fault("opening the handle of memory that has been freed");
  }
  std::byte* bytes = map(kPage + handle.size, PROT_READ | PROT_WRITE,
                         link == 'x' ? MAP_PRIVATE : MAP_SHARED, file) +
                     kPage;
  *address = reserve(handle.size);
  ++importers(add({*address, handle.size, bytes, Kind::imported, device, 0, file}));
  return CUDA_SUCCESS;
}

} // namespace emulator
