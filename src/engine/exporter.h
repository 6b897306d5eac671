// Offers this process's device allocations to its node, and takes them back before they are freed.
#pragma once

#include "device/gpu.h"
#include "engine/export_table.h"
#include "ucx_glue/free_hook.h"

#include <optional>

namespace collgpu::engine {

/// Only the holder of the device scratch offers, but any thread may free.
class Exporter {
public:
  explicit Exporter(ExportTable& table) : table_(table) {}
  ~Exporter();
  Exporter(const Exporter&) = delete;
  Exporter& operator=(const Exporter&) = delete;

  enum class Terms {
    if_passed_before, ///< Sharing takes microseconds, and a new buffer may be freed again at once.
    at_once,
    for_good,
  };
  /// Not valid if the memory is not shared. Offers stay until their memory is freed or the table is
  /// full, when the oldest goes unless it was made for good.
  Exported offer(const device::Gpu& gpu, const device::Pointer& pointer, uint64_t bytes,
                 Terms terms);
  void withdraw_all();
  void add_peer(ExportTable& peer);

  void listen_for_frees();
  /// See FreeHook. Until this is false, `hears_of_frees` must not be asked.
  [[nodiscard]] bool is_installing_hook() const { return hook_ && !hook_->is_installed(); }
  /// Whether we hear of frees in time, so that peers may keep their mappings between calls.
  /// The first call finds out by trying.
  bool hears_of_frees(const device::Gpu& gpu);

private:
  struct Offer {
    uint64_t buffer_id = 0;
    uint64_t base = 0;
    uint64_t size = 0;
    uint64_t last_use = 0;
  };

  template <class Predicate> void withdraw_if(Predicate condemned);
  void on_free(uint64_t address);
  /// Whether the allocation has been put off lately. If not, it now has.
  bool was_put_off(uint64_t buffer_id);
  std::optional<unsigned> add(const device::Gpu& gpu, const device::Pointer& pointer);

  ExportTable& table_;
  std::mutex mutex_;
  std::array<Offer, ExportTable::kEntries> offers_{};
  std::array<uint64_t, ExportTable::kEntries> put_off_{}; ///< A ring of buffer ids.
  size_t next_put_off_ = 0;
  std::vector<ExportTable*> peers_;
  uint64_t clock_ = 0;
  std::atomic<uint64_t> last_freed_ = 0;
  std::optional<bool> hears_of_frees_;
  std::optional<ucx::FreeHook> hook_;
};

} // namespace collgpu::engine
