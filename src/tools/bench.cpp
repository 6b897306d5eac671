// collgpu bench: a plain MPI program, so it times other components as well as ours.
#include "tools/bench_case.h"
#include "tools/commands.h"
#include "tools/nccl_peer.h"
#include "tools/timing.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <iostream>

namespace collgpu::tools {
namespace {

class Bench {
public:
  Bench(const BenchOptions& options, int rank, int ranks)
      : options_(options), rank_(rank), ranks_(ranks),
        workload_(*options.element, *options.operation) {
    const int local_rank = find_local_rank();
    if (options.memory != Memory::host || options.prelude != Prelude::none ||
        options.kernel_between) {
      gpu_.emplace(static_cast<int>(options.device.value_or(local_rank)));
      work_.emplace(Memory::device, kWorkWords * sizeof(uint32_t));
    }
    if (options.nccl) {
      nccl_.emplace();
    }
    for (const std::string& rival : options.rivals) {
      comms_.push_back(communicator_for(rival));
    }
    if (options.prelude == Prelude::device_call) {
      MPI_Allreduce(MPI_IN_PLACE, work_->data(), kWorkWords, MPI_UINT32_T, MPI_BOR, MPI_COMM_WORLD);
    }
    const uint64_t bytes =
        options.offset + std::max(ranks * options.element->size,
                                  *std::max_element(options.sizes.begin(), options.sizes.end()));
    receive_.emplace(options.memory, bytes);
    send_ = options.in_place ? receive_ : Allocation(options.memory, bytes);
  }

  /// Whether every result was right. Only rank 0 knows.
  bool run() {
    print_heading();
    bool all_right = true;
    size_t done = 0;
    for (const Collective& collective : options_.collectives) {
      for (const uint64_t bytes : options_.sizes) {
        BenchCase timed(collective, bytes, options_, *send_, *receive_);
        all_right &= measure(timed);
        if (rank_ == 0 && options_.progress) {
          std::cerr << ++done << " of " << options_.collectives.size() * options_.sizes.size()
                    << " rows done" << std::endl;
        }
      }
    }
    return all_right;
  }

private:
  static constexpr int kWorkWords = 256;

  bool measure(BenchCase& timed) {
    const auto count_wrong = [&] {
      timed.fill(workload_);
      call(timed, MPI_COMM_WORLD);
      return timed.count_wrong(workload_);
    };
    const auto once = [&](MPI_Comm comm) { call(timed, comm); };
    const uint64_t wrong_before = options_.first_call ? 0 : count_wrong();
    const std::vector<double> microseconds =
        options_.first_call ? time_first_calls(once)
                            : time_calls(comms_, once, options_.samples, options_.batch);
    const uint64_t mine = wrong_before + count_wrong();
    uint64_t wrong = 0;
    MPI_Reduce(&mine, &wrong, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    print_row(timed, microseconds, wrong);
    return wrong == 0;
  }

  void call(BenchCase& timed, MPI_Comm comm) {
    if (options_.kernel_between) {
      gpu_->fill(work_->data(), kWorkWords, 0);
      ApplicationGpu::synchronise();
    }
    if (nccl_) {
      nccl_->allreduce(send_->data() + options_.offset, receive_->data() + options_.offset,
                       timed.count(), options_.element->nccl, options_.operation->nccl);
    } else {
      timed.call(comm);
    }
  }

  void print_heading() const {
    if (rank_ != 0) {
      return;
    }
    std::string rivals;
    for (std::string name : columns_) {
      std::replace(name.begin(), name.end(), ',', '+');
      rivals += options_.csv ? ',' + name + "_us" : "  " + name + " (us)";
    }
    if (options_.csv) {
      std::printf("bytes,count,type,op,ranks,time_us,algbw_gbs,busbw_gbs,wrong,collective%s\n",
                  rivals.c_str());
      return;
    }
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> mpi{};
    int length = 0;
    MPI_Get_library_version(mpi.data(), &length);
    const std::string library =
        nccl_ ? nccl_->version() : std::string(mpi.data(), std::strcspn(mpi.data(), ",\n"));
    std::printf(
        "# %s calls by %s, %d ranks, buffers in %s%s\n",
        std::array{"Blocking", "Nonblocking", "Persistent"}[static_cast<size_t>(options_.form)],
        library.c_str(), ranks_,
        options_.memory == Memory::host ? "host memory" : gpu_->name().c_str(),
        options_.kernel_between ? ", with a kernel before each call" : "");
    std::printf("#%11s %11s %7s %4s %12s %11s %11s %6s  %-20s%s\n", "bytes", "count", "type", "op",
                "time (us)", "alg (GB/s)", "bus (GB/s)", "wrong", "collective", rivals.c_str());
  }

  void print_row(const BenchCase& timed, const std::vector<double>& times, uint64_t wrong) const {
    if (rank_ != 0) {
      return;
    }
    const double microseconds = times[0];
    const uint64_t count = timed.count();
    const uint64_t bytes = count * options_.element->size;
    const double algorithm_rate = static_cast<double>(bytes) / microseconds / 1e3;
    const double bus_rate = algorithm_rate * timed.bus_factor();
    const std::string name(timed.collective().name);
    const std::string type(options_.element->name);
    const std::string op(options_.operation->name);
    if (options_.csv) {
      std::printf("%lu,%lu,%s,%s,%d,%.3f,%.4g,%.4g,%lu,%s", bytes, count, type.c_str(), op.c_str(),
                  ranks_, microseconds, algorithm_rate, bus_rate, wrong, name.c_str());
    } else {
      std::printf("%12lu %11lu %7s %4s %12.2f %11.3f %11.3f %6lu  %-20s", bytes, count,
                  type.c_str(), op.c_str(), microseconds, algorithm_rate, bus_rate, wrong,
                  name.c_str());
    }
    for (size_t i = 1; i < times.size(); ++i) {
      std::printf(options_.csv ? ",%*.3f" : "%*.2f",
                  options_.csv ? 0 : static_cast<int>(columns_[i - 1].size()) + 7, times[i]);
    }
    std::puts("");
    (void)std::fflush(stdout);
  }

  const BenchOptions& options_;
  int rank_;
  int ranks_;
  Workload workload_;
  /// The times that follow the first in a row.
  std::vector<std::string> columns_ =
      options_.first_call ? std::vector<std::string>{"later"} : options_.rivals;
  std::vector<MPI_Comm> comms_{MPI_COMM_WORLD};
  std::optional<ApplicationGpu> gpu_;
  std::optional<Allocation> work_;
  std::optional<Allocation> send_;
  std::optional<Allocation> receive_;
  std::optional<NcclPeer> nccl_;
};

} // namespace

int run_bench(int argc, char** argv) {
  return run_with_mpi([&](int rank, int ranks) {
    std::string help;
    const std::optional<BenchOptions> options = parse_bench_options(argc, argv, help);
    if (!options) {
      std::cout << (rank == 0 ? help : "");
      return 0;
    }
    const bool all_right = Bench(*options, rank, ranks).run();
    std::cerr << (all_right ? "" : "collgpu: some results were wrong\n");
    return all_right ? 0 : 1;
  });
}

} // namespace collgpu::tools
