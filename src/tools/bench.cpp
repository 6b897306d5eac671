// collgpu bench: a plain MPI program, so it times other components as well as ours.
#include "tools/bench_table.h"
#include "tools/commands.h"
#include "tools/nccl_peer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iostream>

namespace collgpu::tools {
namespace {

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  return {text.data(), std::strcspn(text.data(), ",\n")};
}

class Bench {
public:
  Bench(int rank, int ranks, size_t rows) : rank_(rank), ranks_(ranks), rows_(rows) {}

  /// Whether every result was right. Only rank 0 knows.
  bool run(const BenchOptions& options) {
    options_ = &options;
    prepare();
    if (rank_ == 0) {
      table_.begin(options, ranks_, options.nccl ? nccl_->version() : mpi_version(),
                   options.memory == Memory::host ? "host memory" : gpu_->name());
    }
    Workload workload(*options.element, *options.operation);
    const uint64_t largest = *std::max_element(options.sizes.begin(), options.sizes.end());
    buffers_.emplace(options, options.offset + std::max(ranks_ * options.element->size, largest));
    bool all_right = true;
    for (const Collective& collective : options.collectives) {
      for (const uint64_t bytes : options.sizes) {
        BenchCase timed(collective, bytes, options, *buffers_);
        all_right &= measure(timed, workload);
        if (rank_ == 0 && options.progress) {
          tell(std::to_string(++rows_done_) + " of " + std::to_string(rows_) + " rows done");
        }
      }
    }
    return all_right;
  }

private:
  static constexpr int kWorkWords = 256;

  void prepare() {
    const BenchOptions& options = *options_;
    if (!gpu_ && (options.memory != Memory::host || options.receive_memory ||
                  options.prelude != Prelude::none || options.kernel_between || options.overlap ||
                  options.busy_microseconds != 0)) {
      gpu_.emplace(static_cast<int>(options.device.value_or(local_rank_)));
      work_.emplace(Memory::device, kWorkWords * sizeof(uint32_t));
    }
    if (options.nccl && !nccl_) {
      nccl_.emplace();
    }
    comms_ = {MPI_COMM_WORLD};
    for (const std::string& rival : options.rivals) {
      comms_.push_back(communicator_for(rival));
    }
    if (options.prelude == Prelude::device_call) {
      MPI_Allreduce(MPI_IN_PLACE, work_->data(), kWorkWords, MPI_UINT32_T, MPI_BOR, MPI_COMM_WORLD);
    }
  }

  bool measure(BenchCase& timed, Workload& workload) {
    const auto count_wrong = [&] {
      timed.fill(workload);
      call(timed, MPI_COMM_WORLD);
      return timed.count_wrong(workload);
    };
    const uint64_t wrong_before = options_->first_call ? 0 : count_wrong();
    const std::vector<double> microseconds = time(timed);
    const uint64_t mine = wrong_before + count_wrong();
    uint64_t wrong = 0;
    MPI_Reduce(&mine, &wrong, 1, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank_ == 0) {
      table_.add_row(timed, microseconds, wrong);
    }
    return wrong == 0;
  }

  std::vector<double> time(BenchCase& timed) {
    Sampling sampling = options_->sampling;
    uint32_t overlap = 0;
    const auto step = [&](MPI_Comm comm) {
      buffers_->move_on();
      call(timed, comm, overlap);
    };
    if (options_->first_call) {
      return time_first_calls(step);
    }
    if (options_->busy_microseconds != 0) {
      sampling.before_each = [&] {
        gpu_->occupy(static_cast<uint32_t>(options_->busy_microseconds));
      };
    }
    // With the checked call before, each buffer is used twice before its time counts.
    for (size_t calls = 1; calls < 2 * buffers_->pairs(); ++calls) {
      step(MPI_COMM_WORLD);
    }
    if (gpu_) {
      COLLGPU_APP_CUDA(cuCtxSynchronize);
    }
    std::vector<double> microseconds = time_calls(comms_, step, sampling);
    if (options_->overlap) {
      overlap = static_cast<uint32_t>(microseconds[0]);
      microseconds.push_back(time_calls({MPI_COMM_WORLD}, step, sampling)[0]);
      const auto kernel_alone = [&](MPI_Comm) { run_kernel(overlap); };
      microseconds.push_back(time_calls({MPI_COMM_WORLD}, kernel_alone, sampling)[0]);
    }
    return microseconds;
  }

  void call(BenchCase& timed, MPI_Comm comm, uint32_t overlap_microseconds = 0) {
    if (options_->kernel_between) {
      run_kernel(0);
    }
    if (options_->nccl) {
      const BufferPair& pair = buffers_->current();
      nccl_->allreduce(pair.send.data() + options_->offset, pair.receive.data() + options_->offset,
                       timed.count(), options_->element->nccl, options_->operation->nccl);
      return;
    }
    timed.call(comm, [&] {
      if (overlap_microseconds != 0) {
        run_kernel(overlap_microseconds);
      }
    });
  }

  void run_kernel(uint32_t microseconds) {
    gpu_->fill(work_->data(), kWorkWords, 0, microseconds);
    ApplicationGpu::synchronise();
  }

  int rank_;
  int ranks_;
  int local_rank_ = find_local_rank();
  size_t rows_;
  size_t rows_done_ = 0;
  const BenchOptions* options_ = nullptr;
  BenchTable table_;
  std::vector<MPI_Comm> comms_;
  std::optional<ApplicationGpu> gpu_;
  std::optional<Allocation> work_;
  std::optional<BenchBuffers> buffers_;
  std::optional<NcclPeer> nccl_;
};

} // namespace

int run_bench(int argc, char** argv) {
  return run_with_mpi([&](int rank, int ranks) {
    std::string help;
    const std::vector<BenchOptions> cases = parse_bench_options(argc, argv, help);
    if (cases.empty()) {
      std::cout << (rank == 0 ? help : "");
      return 0;
    }
    size_t rows = 0;
    for (const BenchOptions& options : cases) {
      rows += options.collectives.size() * options.sizes.size();
    }
    Bench bench(rank, ranks, rows);
    bool all_right = true;
    for (const BenchOptions& options : cases) {
      all_right &= bench.run(options);
    }
    std::cerr << (all_right ? "" : "collgpu: some results were wrong\n");
    return all_right ? 0 : 1;
  });
}

} // namespace collgpu::tools
