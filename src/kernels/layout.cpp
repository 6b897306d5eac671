#include "kernels/layout.h"

#include <bit>
#include <stdexcept>

namespace collgpu::kernels {
namespace {

uint64_t alignment_bits_of(const Nest& nest) {
  uint64_t bits = 0;
  for (const Repeat& repeat : std::span(nest.repeats, nest.depth)) {
    bits |= repeat.bytes | static_cast<uint64_t>(repeat.stride);
  }
  return bits;
}

uint8_t width_for(const Pack& pack, uint64_t other_bits) {
  return static_cast<uint8_t>(
      1U << std::countr_zero(other_bits | pack.packed | pack.first | pack.bytes | kVectorBytes));
}

} // namespace

std::pair<int64_t, int64_t> Strided::reach(uint64_t bytes) const {
  constexpr uint64_t kFarthest = uint64_t{1} << 56;
  bool is_sound = nest.depth <= Nest::kDepth && bytes < kFarthest;
  int64_t lowest = 0;
  int64_t highest = 0;
  for (unsigned level = 0; is_sound && bytes != 0 && level < nest.depth; ++level) {
    const Repeat repeat = nest.repeats[level];
    int64_t last = 0;
    is_sound = repeat.bytes != 0 &&
               !__builtin_mul_overflow((bytes - 1) / repeat.bytes, repeat.stride, &last) &&
               last + kFarthest < 2 * kFarthest;
    (last < 0 ? lowest : highest) += is_sound ? last : 0;
    bytes = std::min(bytes, repeat.bytes);
  }
  if (!is_sound) {
    throw std::runtime_error("a peer's block lies outside the address space");
  }
  return {lowest, highest + static_cast<int64_t>(bytes)};
}

Pack pack_between(const Strided& from, const Strided& to, uint64_t first, uint64_t bytes) {
  Pack pack{};
  pack.nest = from.nest;
  pack.spread = from.address;
  pack.other = to.nest;
  pack.packed = to.address + (to.nest.depth == 0 ? first : 0);
  pack.first = first;
  pack.bytes = bytes;
  pack.width =
      width_for(pack, from.address | alignment_bits_of(from.nest) | alignment_bits_of(to.nest));
  return pack;
}

void Layout::Builder::add_run(int64_t offset, uint64_t bytes) {
  const bool continues =
      !runs_.empty() &&
      runs_.back().offset + static_cast<int64_t>(bytes_ - runs_.back().position) == offset;
  if (bytes != 0 && !continues) {
    runs_.push_back({bytes_, offset});
  }
  bytes_ += bytes;
}

Layout Layout::Builder::finish(int64_t extent) && {
  Layout layout;
  layout.runs_ = std::move(runs_);
  layout.nest_ = {{{bytes_, extent}}, 1};
  while (layout.nest_.depth < Nest::kDepth && layout.fold()) {
  }
  layout.runs_.shrink_to_fit();
  layout.alignment_bits_ = alignment_bits_of(layout.nest_);
  for (const Run& run : layout.runs_) {
    layout.alignment_bits_ |=
        run.position | static_cast<uint64_t>(run.offset - layout.runs_[0].offset);
  }
  return layout;
}

bool Layout::has_period(size_t period) const {
  const uint64_t bytes = runs_[period].position;
  const int64_t stride = runs_[period].offset - runs_[0].offset;
  for (size_t run = period; run < runs_.size(); ++run) {
    if (end_of(run) - end_of(run - period) != bytes ||
        runs_[run].offset - runs_[run - period].offset != stride) {
      return false;
    }
  }
  return true;
}

/// If the runs repeat, keeps only the first repetition.
bool Layout::fold() {
  for (size_t period = 1; period <= runs_.size() / 2; ++period) {
    if (runs_.size() % period == 0 && has_period(period)) {
      nest_.repeats[nest_.depth++] = {runs_[period].position,
                                      runs_[period].offset - runs_[0].offset};
      runs_.resize(period);
      return true;
    }
  }
  return false;
}

size_t Layout::run_at(uint64_t position) const {
  const auto after =
      std::upper_bound(runs_.begin(), runs_.end(), position,
                       [](uint64_t at, const Run& run) { return at < run.position; });
  return static_cast<size_t>(after - runs_.begin()) - 1;
}

std::span<const Run> Layout::prepare(Pack& pack) const {
  std::span<const Run> needed = runs_;
  if (runs_.size() > kRunsPerLaunch) {
    uint64_t position = pack.first;
    nest_.enter(position);
    const size_t first = run_at(position);
    needed = needed.subspan(first, std::min(kRunsPerLaunch, runs_.size() - first));
    pack.bytes = std::min(pack.bytes, end_of(first + needed.size() - 1) - position);
  }
  const uint64_t start = pack.spread + runs_[0].offset;
  pack.nest = nest_;
  pack.width = width_for(pack, alignment_bits_ | start);
  if (runs_.size() == 1) {
    pack.spread = start;
    needed = {};
  }
  pack.run_count = static_cast<uint32_t>(needed.size());
  return needed;
}

} // namespace collgpu::kernels
