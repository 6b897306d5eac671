#include "kernels/layout.h"

#include <bit>

namespace collgpu::kernels {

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
  for (const Repeat& repeat : std::span(layout.nest_.repeats, layout.nest_.depth)) {
    layout.alignment_bits_ |= repeat.bytes | static_cast<uint64_t>(repeat.stride);
  }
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
  pack.width = static_cast<uint8_t>(1U << std::countr_zero(alignment_bits_ | start | pack.packed |
                                                           pack.first | pack.bytes | kVectorBytes));
  if (runs_.size() == 1) {
    pack.spread = start;
    needed = {};
  }
  pack.run_count = static_cast<uint32_t>(needed.size());
  return needed;
}

} // namespace collgpu::kernels
