#include "engine/importer.h"

#include "engine/environment.h"

namespace collgpu::engine {

Importer::Mapping::Mapping(std::shared_ptr<device::Gpu> gpu, ExportTable::Entry& entry)
    : gpu_(std::move(gpu)), entry_(entry), serial_(entry.serial) {
  const device::ContextScope scope(gpu_->context());
  COLLGPU_CUDA(cuIpcOpenMemHandle, &address_, entry.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  ++entry.importers;
}

Importer::Mapping::~Mapping() {
  // If this fails, the context is broken and the mapping is as gone as it can be.
  failure_of([&] {
    if (gpu_->alive()) {
      const device::ContextScope scope(gpu_->context());
      device::driver().cuIpcCloseMemHandle(address_);
    }
  });
  --entry_.importers;
}

Importer::Importer(ExportTable& own_table)
    : own_table_(own_table), helper_([this] { answer_bell(); }) {}

Importer::~Importer() {
  stopping_ = true;
  own_table_.ring();
  helper_.join();
}

uint64_t Importer::map(const std::shared_ptr<device::Gpu>& gpu, ExportTable& owner, Exported place,
                       uint64_t bytes) {
  ExportTable::Entry& entry = owner.entries.at(place.entry);
  if (bytes > entry.size || place.offset > entry.size - bytes) {
    throw std::runtime_error("a peer's buffer lies outside its allocation");
  }
  const std::scoped_lock lock(mutex_);
  const auto known = mappings_.find(&entry);
  if (known != mappings_.end()) {
    if (!known->second.withdrawn()) {
      return known->second.address() + place.offset;
    }
    mappings_.erase(known);
  }
  return mappings_.try_emplace(&entry, gpu, entry).first->second.address() + place.offset;
}

void Importer::unmap(ExportTable& owner, Exported place) {
  const std::scoped_lock lock(mutex_);
  mappings_.erase(&owner.entries.at(place.entry));
}

void Importer::unmap_all() {
  const std::scoped_lock lock(mutex_);
  mappings_.clear();
}

void Importer::answer_bell() {
  device::relax_stream_capture();
  for (uint32_t rings = own_table_.bell; !stopping_; rings = own_table_.bell) {
    {
      const std::scoped_lock lock(mutex_);
      std::erase_if(mappings_, [](const auto& mapping) { return mapping.second.withdrawn(); });
    }
    own_table_.sleep(rings);
  }
}

} // namespace collgpu::engine
