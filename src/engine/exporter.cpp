#include "engine/exporter.h"

#include "engine/wait.h"

#include <algorithm>
#include <bitset>
#include <thread>

namespace collgpu::engine {
namespace {

constexpr uint64_t kNeverOldest = ~uint64_t{0};

} // namespace

Exporter::~Exporter() {
  hook_.reset();
  withdraw_all();
}

// Runs inside cudaFree, where it must not allocate.
template <class Predicate> void Exporter::withdraw_if(Predicate condemned) {
  std::bitset<ExportTable::kEntries> mapped;
  {
    const std::scoped_lock lock(mutex_);
    for (unsigned i = 0; i < offers_.size(); ++i) {
      if (offers_[i].buffer_id != 0 && condemned(offers_[i])) {
        offers_[i] = {};
        table_.entries[i].serial = 0;
        mapped[i] = table_.entries[i].importers != 0;
      }
    }
    if (mapped.none()) {
      return;
    }
    for (ExportTable* peer : peers_) {
      peer->ring();
    }
  }
  // A peer that has died never answers, and its mappings went with it.
  const Deadline deadline(std::chrono::seconds(10));
  for (unsigned i = 0; i < offers_.size(); ++i) {
    const ExportTable::Entry& entry = table_.entries[i];
    while (mapped[i] && entry.importers != 0 && entry.serial == 0 && !deadline.passed()) {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

void Exporter::withdraw_all() {
  withdraw_if([](const Offer&) { return true; });
}

void Exporter::on_free(uint64_t address) {
  last_freed_ = address;
  withdraw_if([&](const Offer& offer) { return address - offer.base < offer.size; });
}

Exported Exporter::offer(const device::Gpu& gpu, const device::Pointer& pointer, uint64_t bytes,
                         Terms terms) {
  if (pointer.buffer_id == 0) {
    return {};
  }
  std::unique_lock lock(mutex_);
  const auto known = std::find_if(offers_.begin(), offers_.end(), [&](const Offer& offer) {
    return offer.buffer_id == pointer.buffer_id;
  });
  std::optional index = static_cast<unsigned>(known - offers_.begin());
  const bool needs_past = terms == Terms::if_passed_before;
  if (known == offers_.end()) {
    if (needs_past && !was_put_off(pointer.buffer_id)) {
      return {};
    }
    lock.unlock();
    index = add(gpu, pointer);
    lock.lock();
  }
  if (!index) {
    return {};
  }
  Offer& offer = offers_[*index];
  offer.last_use = terms == Terms::for_good ? kNeverOldest : ++clock_;
  const uint64_t offset = pointer.address - offer.base;
  return {offset, *index, needs_past || known != offers_.end(), offset + bytes <= offer.size};
}

bool Exporter::was_put_off(uint64_t buffer_id) {
  if (std::ranges::find(put_off_, buffer_id) != put_off_.end()) {
    return true;
  }
  put_off_[next_put_off_++ % put_off_.size()] = buffer_id;
  return false;
}

std::optional<unsigned> Exporter::add(const device::Gpu& gpu, const device::Pointer& pointer) {
  const device::ContextScope scope(gpu.context());
  const std::optional<device::Shareable> shared = device::share(pointer.address);
  if (!shared) {
    return std::nullopt;
  }
  std::unique_lock lock(mutex_);
  // Empty entries are the oldest of all. But one that is still mapped belongs to a free on another
  // thread, which would take its reuse for the end of the mappings.
  const auto is_closing = [&](const Offer& offer) {
    return offer.buffer_id == 0 && table_.entries[&offer - offers_.data()].importers != 0;
  };
  const auto age = [&](const Offer& offer) { return std::pair(is_closing(offer), offer.last_use); };
  const auto oldest = std::min_element(offers_.begin(), offers_.end(),
                                       [&](auto& a, auto& b) { return age(a) < age(b); });
  if (oldest->last_use == kNeverOldest) {
    return std::nullopt;
  }
  lock.unlock();
  withdraw_if([&](const Offer& offer) { return &offer == &*oldest; });
  lock.lock();
  if (is_closing(*oldest)) {
    return std::nullopt;
  }

  const auto index = static_cast<unsigned>(oldest - offers_.begin());
  *oldest = {pointer.buffer_id, shared->base, shared->size, ++clock_};
  table_.entries[index].handle = shared->handle;
  table_.entries[index].size = shared->size;
  table_.entries[index].serial = clock_;
  return index;
}

void Exporter::add_peer(ExportTable& peer) {
  const std::scoped_lock lock(mutex_);
  if (std::find(peers_.begin(), peers_.end(), &peer) == peers_.end()) {
    peers_.push_back(&peer);
  }
}

void Exporter::listen_for_frees() {
  if (!hook_) {
    hook_.emplace(
        [](void* self, uint64_t address) { static_cast<Exporter*>(self)->on_free(address); }, this);
  }
}

bool Exporter::hears_of_frees(const device::Gpu& gpu) {
  if (!hears_of_frees_) {
    const device::ContextScope scope(gpu.context());
    CUdeviceptr trial = 0;
    hears_of_frees_ = device::driver().cuMemAlloc(&trial, 1) == CUDA_SUCCESS &&
                      device::driver().cuMemFree(trial) == CUDA_SUCCESS && last_freed_ == trial;
  }
  return *hears_of_frees_;
}

} // namespace collgpu::engine
