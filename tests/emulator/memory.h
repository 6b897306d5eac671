// Emulated device memory. Its addresses are reserved but inaccessible, so the CPU crashes on them
// as on a real GPU's; the bytes lie in a second mapping that only the emulator knows.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace emulator {

enum class Kind { plain, pool_or_vmm, managed, imported, pinned, registered };

struct Region {
  uint64_t address = 0;
  size_t size = 0;
  std::byte* bytes = nullptr;
  Kind kind = Kind::plain;
  int device = 0;
  uint64_t id = 0;
  int file = -1;
  bool disowned = false;

  [[nodiscard]] bool holds(uint64_t first, size_t length) const {
    return first >= address && first + length <= address + size;
  }
  [[nodiscard]] bool on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
};

std::optional<Region> find_region(uint64_t address);
/// Where the bytes are. Memory unknown to the emulator is the host's own.
std::byte* locate(uint64_t address, size_t length);

uint64_t allocate(Kind kind, size_t size, int device);
/// Puts memory behind a reserved range, or makes the host's own known. Gives its address.
uint64_t adopt(Kind kind, uint64_t address, size_t size, int device);
/// Faults if another process still has the memory mapped.
void release(uint64_t address);
void release_all(int device);
/// From now on, owners may free what this process has mapped.
void disown_imports();
size_t device_bytes_in_use();

CUipcMemHandle export_region(const Region& region);
CUresult import_region(const CUipcMemHandle& handle, int device, CUdeviceptr* address);

} // namespace emulator
