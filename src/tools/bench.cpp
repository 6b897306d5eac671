// collgpu bench: a plain MPI program, so it times other components as well as ours.
#include "tools/bench_options.h"
#include "tools/commands.h"
#include "tools/nccl_peer.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <iostream>

namespace collgpu::tools {
namespace {

class Bench {
public:
  Bench(const BenchOptions& options, int rank, int ranks)
      : options_(options), rank_(rank), ranks_(ranks),
        workload_(*options.element, *options.operation, rank, ranks) {
    const int local_rank = find_local_rank();
    if (options.memory != Memory::host || options.prelude != Prelude::none || options.kernel_between) {
      gpu_.emplace(local_rank);
      work_.emplace(Memory::device, kWorkWords * sizeof(uint32_t));
    }
    if (options.nccl) {
      nccl_.emplace();
    }
    if (options.prelude == Prelude::device_call) {
      MPI_Allreduce(MPI_IN_PLACE, work_->data(), kWorkWords, MPI_UINT32_T, MPI_BOR, MPI_COMM_WORLD);
    }
    const uint64_t bytes = options.offset + *std::max_element(options.sizes.begin(), options.sizes.end());
    receive_.emplace(options.memory, bytes);
    send_ = options.in_place ? receive_ : Allocation(options.memory, bytes);
  }

  /// Whether every result was right. Only rank 0 knows.
  bool run() {
    print_heading();
    bool all_right = true;
    for (const uint64_t bytes : options_.sizes) {
      const uint64_t wrong_before = count_wrong(bytes);
      const double microseconds = measure(bytes);
      const uint64_t mine = wrong_before + count_wrong(bytes);
      uint64_t wrong = 0;
      MPI_Reduce(&mine, &wrong, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
      print_row(bytes, microseconds, wrong);
      all_right &= wrong == 0;
    }
    return all_right;
  }

private:
  static constexpr int kWorkWords = 256;

  void call(uint64_t bytes) {
    if (options_.kernel_between) {
      gpu_->fill(work_->data(), kWorkWords, 0);
      ApplicationGpu::synchronise();
    }
    const std::byte* send = send_->data() + options_.offset;
    std::byte* receive = receive_->data() + options_.offset;
    const uint64_t count = bytes / options_.element->size;
    if (nccl_) {
      nccl_->allreduce(send, receive, count, options_.element->nccl, options_.operation->nccl);
    } else {
      MPI_Allreduce(options_.in_place ? MPI_IN_PLACE : send, receive, static_cast<int>(count),
                    options_.element->mpi, options_.operation->mpi, MPI_COMM_WORLD);
    }
  }

  /// Makes one call from fresh inputs into a poisoned output.
  uint64_t count_wrong(uint64_t bytes) {
    const size_t period = workload_.input.size();
    std::vector<std::byte> seen(std::min<size_t>(period, bytes), std::byte{0x7B});
    for (uint64_t at = 0; at < bytes; at += period) {
      receive_->write(options_.offset + at, seen.data(), std::min(period, bytes - at));
      send_->write(options_.offset + at, workload_.input.data(), std::min(period, bytes - at));
    }
    call(bytes);
    uint64_t wrong = 0;
    const size_t size = options_.element->size;
    for (uint64_t at = 0; at < bytes; at += period) {
      const size_t length = std::min(period, bytes - at);
      receive_->read(options_.offset + at, seen.data(), length);
      const bool all_equal = std::memcmp(seen.data(), workload_.expected.data(), length) == 0;
      for (size_t i = 0; !all_equal && i < length; i += size) {
        wrong += std::memcmp(&seen[i], &workload_.expected[i], size) != 0 ? 1 : 0;
      }
    }
    return wrong;
  }

  /// The median of the slowest rank's microseconds per call, on rank 0.
  double median_of(uint64_t samples, uint64_t bytes) {
    std::vector<double> mine(samples);
    for (double& time : mine) {
      MPI_Barrier(MPI_COMM_WORLD);
      const auto start = std::chrono::steady_clock::now();
      for (uint64_t i = 0; i < options_.batch; ++i) {
        call(bytes);
      }
      const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
      time = taken.count() / static_cast<double>(options_.batch);
    }
    std::vector<double> slowest(samples);
    MPI_Reduce(mine.data(), slowest.data(), static_cast<int>(samples), MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    std::sort(slowest.begin(), slowest.end());
    return slowest[samples / 2];
  }

  double measure(uint64_t bytes) {
    constexpr double kMicrosecondsPerSize = 2e5;
    double estimate = median_of(1, bytes) * static_cast<double>(options_.batch);
    MPI_Bcast(&estimate, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    const auto fitting = static_cast<uint64_t>(std::clamp(kMicrosecondsPerSize / estimate, 5.0, 1000.0));
    return median_of(options_.samples != 0 ? options_.samples : fitting, bytes);
  }

  void print_heading() const {
    if (rank_ != 0) {
      return;
    }
    if (options_.csv) {
      std::puts("bytes,count,type,op,ranks,time_us,algbw_gbs,busbw_gbs,wrong");
      return;
    }
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> mpi{};
    int length = 0;
    MPI_Get_library_version(mpi.data(), &length);
    const std::string library = nccl_ ? nccl_->version() : std::string(mpi.data(), std::strcspn(mpi.data(), ",\n"));
    std::printf("# Allreduce by %s, %d ranks, buffers in %s%s\n", library.c_str(), ranks_,
                options_.memory == Memory::host ? "host memory" : gpu_->name().c_str(),
                options_.kernel_between ? ", with a kernel before each call" : "");
    std::printf("#%11s %11s %7s %4s %12s %11s %11s %6s\n", "bytes", "count", "type", "op", "time (us)",
                "alg (GB/s)", "bus (GB/s)", "wrong");
  }

  void print_row(uint64_t bytes, double microseconds, uint64_t wrong) const {
    if (rank_ != 0) {
      return;
    }
    // Bus bandwidth is what each link must carry at best, so it compares across rank counts.
    const double algorithm_rate = static_cast<double>(bytes) / microseconds / 1e3;
    const double bus_rate = algorithm_rate * 2 * (ranks_ - 1) / ranks_;
    const uint64_t count = bytes / options_.element->size;
    const std::string type(options_.element->name);
    const std::string op(options_.operation->name);
    if (options_.csv) {
      std::printf("%lu,%lu,%s,%s,%d,%.3f,%.4g,%.4g,%lu\n", bytes, count, type.c_str(), op.c_str(),
                  ranks_, microseconds, algorithm_rate, bus_rate, wrong);
    } else {
      std::printf("%12lu %11lu %7s %4s %12.2f %11.3f %11.3f %6lu\n", bytes, count, type.c_str(),
                  op.c_str(), microseconds, algorithm_rate, bus_rate, wrong);
    }
    (void)std::fflush(stdout);
  }

  const BenchOptions& options_;
  int rank_;
  int ranks_;
  Workload workload_;
  std::optional<ApplicationGpu> gpu_;
  std::optional<Allocation> work_;
  std::optional<Allocation> send_;
  std::optional<Allocation> receive_;
  std::optional<NcclPeer> nccl_;
};

int bench(int argc, char** argv, int rank, int ranks) {
  // Every rank reads the same arguments, so one speaks for all.
  try {
    std::string help;
    const std::optional<BenchOptions> options = parse_bench_options(argc, argv, help);
    if (!options) {
      std::cout << (rank == 0 ? help : "");
      return 0;
    }
    if (!Bench(*options, rank, ranks).run()) {
      std::cerr << "collgpu: some results were wrong\n";
      return 1;
    }
    return 0;
  } catch (const UsageError& error) {
    std::cerr << (rank == 0 ? "collgpu: " + std::string(error.what()) + '\n' : "");
    return kUsageStatus;
  }
}

} // namespace

int run_bench(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int status = bench(argc, argv, rank, ranks);
  MPI_Finalize();
  return status;
}

} // namespace collgpu::tools
