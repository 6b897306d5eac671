// Maps peers' device allocations, and unmaps them when their owners withdraw them.
#pragma once

#include "device/gpu.h"
#include "engine/export_table.h"

#include <thread>

namespace collgpu::engine {

/// The application may be anywhere when a peer frees a buffer, so a thread of ours answers. It
/// sleeps on this process's bell and never calls MPI.
class Importer {
public:
  explicit Importer(ExportTable& own_table);
  ~Importer();
  Importer(const Importer&) = delete;
  Importer& operator=(const Importer&) = delete;

  /// The address of `bytes` at `place`, valid until its owner withdraws it or it is unmapped.
  uint64_t map(const std::shared_ptr<device::Gpu>& gpu, ExportTable& owner, Exported place,
               uint64_t bytes);
  void unmap(ExportTable& owner, Exported place);
  void unmap_all();

private:
  class Mapping {
  public:
    Mapping(std::shared_ptr<device::Gpu> gpu, ExportTable::Entry& entry);
    ~Mapping();
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    [[nodiscard]] bool withdrawn() const { return entry_.serial != serial_; }
    [[nodiscard]] uint64_t address() const { return address_; }

  private:
    std::shared_ptr<device::Gpu> gpu_;
    ExportTable::Entry& entry_;
    uint64_t serial_;
    CUdeviceptr address_ = 0;
  };

  void answer_bell();

  ExportTable& own_table_;
  std::mutex mutex_;
  std::map<const ExportTable::Entry*, Mapping> mappings_;
  std::atomic<bool> stopping_ = false;
  std::thread helper_;
};

} // namespace collgpu::engine
