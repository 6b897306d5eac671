#include "coll_gpu/report.h"

#include <iomanip>
#include <sstream>

namespace collgpu::component {

void Report::add(std::string collective, Path path, uint64_t bytes, double seconds) {
  const std::scoped_lock lock(mutex_);
  Totals& totals = lines_[{std::move(collective), std::move(path)}];
  ++totals.calls;
  totals.bytes += bytes;
  totals.seconds += seconds;
}

std::string Report::table(int rank) const {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << std::fixed << std::setprecision(6);
  const auto row = [&](auto who, auto collective, auto path, auto calls, auto bytes, auto seconds,
                       const std::string& detail) {
    text << "coll-gpu " << std::setw(4) << who << "  " << std::left << std::setw(26) << collective
         << std::setw(31) << path << std::right << std::setw(9) << calls << ' ' << std::setw(15)
         << bytes << ' ' << std::setw(11) << seconds << (detail.empty() ? "" : "  ") << detail
         << '\n';
  };
  row("rank", "collective", "path", "calls", "bytes", "seconds", "detail");
  for (const auto& [key, totals] : lines_) {
    row(rank, key.first, key.second.name, totals.calls, totals.bytes, totals.seconds,
        key.second.detail);
  }
  return text.str();
}

} // namespace collgpu::component
