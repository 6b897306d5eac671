// collgpu bench: a plain MPI program, so it times other components as well as ours.
#include "tools/bench_options.h"
#include "tools/commands.h"
#include "tools/nccl_peer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <iostream>

namespace collgpu::tools {
namespace {

/// Jobs differ by more than the component costs, so that can only be measured within one.
MPI_Comm communicator_without_us() {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "ompi_comm_coll_preference", "^gpu");
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
  MPI_Info_free(&info);
  return comm;
}

class Bench {
public:
  Bench(const BenchOptions& options, int rank, int ranks)
      : options_(options), rank_(rank), ranks_(ranks),
        workload_(*options.element, *options.operation, rank, ranks) {
    const int local_rank = find_local_rank();
    if (options.memory != Memory::host || options.prelude != Prelude::none ||
        options.kernel_between) {
      gpu_.emplace(local_rank);
      work_.emplace(Memory::device, kWorkWords * sizeof(uint32_t));
    }
    if (options.nccl) {
      nccl_.emplace();
    }
    if (options.versus_stock) {
      comms_.push_back(communicator_without_us());
    }
    if (options.prelude == Prelude::device_call) {
      MPI_Allreduce(MPI_IN_PLACE, work_->data(), kWorkWords, MPI_UINT32_T, MPI_BOR, MPI_COMM_WORLD);
    }
    const uint64_t bytes =
        options.offset + *std::max_element(options.sizes.begin(), options.sizes.end());
    receive_.emplace(options.memory, bytes);
    send_ = options.in_place ? receive_ : Allocation(options.memory, bytes);
  }

  /// Whether every result was right. Only rank 0 knows.
  bool run() {
    print_heading();
    bool all_right = true;
    for (const uint64_t bytes : options_.sizes) {
      const uint64_t wrong_before = count_wrong(bytes);
      const std::vector<double> microseconds = measure(bytes);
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

  void call(uint64_t bytes, MPI_Comm comm = MPI_COMM_WORLD) {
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
                    options_.element->mpi, options_.operation->mpi, comm);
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

  /// For each communicator, the median of the slowest rank's microseconds per call, on rank 0.
  std::vector<double> medians_of(uint64_t samples, uint64_t bytes) {
    std::vector<std::vector<double>> times(comms_.size(), std::vector<double>(samples));
    for (uint64_t turn = 0; turn < samples * comms_.size(); ++turn) {
      // The order has no period, so it cannot fall into step with that of MPI's own buffers.
      const size_t which = (turn + std::popcount(turn / comms_.size())) % comms_.size();
      MPI_Barrier(MPI_COMM_WORLD);
      const auto start = std::chrono::steady_clock::now();
      for (uint64_t i = 0; i < options_.batch; ++i) {
        call(bytes, comms_[which]);
      }
      const std::chrono::duration<double, std::micro> taken =
          std::chrono::steady_clock::now() - start;
      times[which][turn / comms_.size()] = taken.count() / static_cast<double>(options_.batch);
    }
    std::vector<double> medians;
    for (const std::vector<double>& mine : times) {
      std::vector<double> slowest(samples);
      MPI_Reduce(mine.data(), slowest.data(), static_cast<int>(samples), MPI_DOUBLE, MPI_MAX, 0,
                 MPI_COMM_WORLD);
      std::sort(slowest.begin(), slowest.end());
      medians.push_back(slowest[samples / 2]);
    }
    return medians;
  }

  std::vector<double> measure(uint64_t bytes) {
    constexpr double kMicrosecondsPerSize = 2e5;
    double estimate = medians_of(1, bytes)[0] * static_cast<double>(options_.batch);
    MPI_Bcast(&estimate, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    const auto fitting =
        static_cast<uint64_t>(std::clamp(kMicrosecondsPerSize / estimate, 5.0, 1000.0));
    return medians_of(options_.samples != 0 ? options_.samples : fitting, bytes);
  }

  void print_heading() const {
    if (rank_ != 0) {
      return;
    }
    if (options_.csv) {
      std::printf("bytes,count,type,op,ranks,time_us,algbw_gbs,busbw_gbs,wrong%s\n",
                  options_.versus_stock ? ",stock_us" : "");
      return;
    }
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> mpi{};
    int length = 0;
    MPI_Get_library_version(mpi.data(), &length);
    const std::string library =
        nccl_ ? nccl_->version() : std::string(mpi.data(), std::strcspn(mpi.data(), ",\n"));
    std::printf("# Allreduce by %s, %d ranks, buffers in %s%s\n", library.c_str(), ranks_,
                options_.memory == Memory::host ? "host memory" : gpu_->name().c_str(),
                options_.kernel_between ? ", with a kernel before each call" : "");
    std::printf("#%11s %11s %7s %4s %12s %11s %11s %6s%s\n", "bytes", "count", "type", "op",
                "time (us)", "alg (GB/s)", "bus (GB/s)", "wrong",
                options_.versus_stock ? "   stock (us)" : "");
  }

  void print_row(uint64_t bytes, const std::vector<double>& times, uint64_t wrong) const {
    if (rank_ != 0) {
      return;
    }
    const double microseconds = times[0];
    // Bus bandwidth is what each link must carry at best, so it compares across rank counts.
    const double algorithm_rate = static_cast<double>(bytes) / microseconds / 1e3;
    const double bus_rate = algorithm_rate * 2 * (ranks_ - 1) / ranks_;
    const uint64_t count = bytes / options_.element->size;
    const std::string type(options_.element->name);
    const std::string op(options_.operation->name);
    if (options_.csv) {
      std::printf("%lu,%lu,%s,%s,%d,%.3f,%.4g,%.4g,%lu", bytes, count, type.c_str(), op.c_str(),
                  ranks_, microseconds, algorithm_rate, bus_rate, wrong);
    } else {
      std::printf("%12lu %11lu %7s %4s %12.2f %11.3f %11.3f %6lu", bytes, count, type.c_str(),
                  op.c_str(), microseconds, algorithm_rate, bus_rate, wrong);
    }
    if (options_.versus_stock) {
      std::printf(options_.csv ? ",%.3f" : " %12.2f", times[1]);
    }
    std::puts("");
    (void)std::fflush(stdout);
  }

  const BenchOptions& options_;
  int rank_;
  int ranks_;
  Workload workload_;
  std::vector<MPI_Comm> comms_{MPI_COMM_WORLD};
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
