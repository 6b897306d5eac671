#include "tools/bench_table.h"

#include <algorithm>
#include <cstdio>
#include <utility>

namespace collgpu::tools {

void BenchTable::begin(const BenchOptions& options, int ranks, const std::string& library,
                       const std::string& place) {
  options_ = &options;
  ranks_ = ranks;
  columns_ = options.first_call ? std::vector<std::string>{"later"} : options.rivals;
  if (options.overlap) {
    columns_.insert(columns_.end(), {"overlapped", "kernel"});
  }
  std::string heading = "bytes,count,type,op,ranks,time_us,algbw_gbs,busbw_gbs,wrong,collective";
  if (!options.csv) {
    constexpr std::array kForms{"Blocking", "Nonblocking", "Persistent"};
    heading = std::string("# ") + kForms[static_cast<size_t>(options.form)] + " calls by " +
              library + ", " + std::to_string(ranks) + " ranks, buffers in " + place +
              (options.kernel_between ? ", with a kernel before each call" : "") +
              "\n#      bytes       count    type   op    time (us)  alg (GB/s)  bus (GB/s)  wrong"
              "  collective          ";
  }
  for (std::string name : columns_) {
    std::replace(name.begin(), name.end(), ',', '+');
    heading += options.csv ? ',' + name + "_us" : "  " + name + " (us)";
  }
  if (std::exchange(heading_, heading) != heading) {
    std::puts(heading.c_str());
  }
}

void BenchTable::add_row(const BenchCase& timed, const std::vector<double>& times,
                         uint64_t wrong) const {
  const double microseconds = times[0];
  const uint64_t count = timed.count();
  const uint64_t bytes = count * options_->element->size;
  const double algorithm_rate = static_cast<double>(bytes) / microseconds / 1e3;
  const double bus_rate = algorithm_rate * timed.bus_factor();
  const std::string name(timed.collective().name);
  const std::string type(options_->element->name);
  const std::string op(options_->operation->name);
  if (options_->csv) {
    std::printf("%lu,%lu,%s,%s,%d,%.3f,%.4g,%.4g,%lu,%s", bytes, count, type.c_str(), op.c_str(),
                ranks_, microseconds, algorithm_rate, bus_rate, wrong, name.c_str());
  } else {
    std::printf("%12lu %11lu %7s %4s %12.2f %11.3f %11.3f %6lu  %-20s", bytes, count, type.c_str(),
                op.c_str(), microseconds, algorithm_rate, bus_rate, wrong, name.c_str());
  }
  for (size_t i = 1; i < times.size(); ++i) {
    std::printf(options_->csv ? ",%*.3f" : "%*.2f",
                options_->csv ? 0 : static_cast<int>(columns_[i - 1].size()) + 7, times[i]);
  }
  std::puts("");
  (void)std::fflush(stdout);
}

} // namespace collgpu::tools
