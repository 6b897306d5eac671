#include "tools/timing.h"

#include "tools/commands.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <random>
#include <utility>

namespace collgpu::tools {
namespace {

std::vector<double> medians_of(const std::vector<MPI_Comm>& comms,
                               const std::function<void(MPI_Comm)>& call,
                               const Sampling& sampling) {
  const auto& [samples, milliseconds, batch, before_each] = sampling;
  std::vector<std::vector<double>> times(comms.size());
  std::vector<size_t> order(comms.size());
  std::iota(order.begin(), order.end(), 0);
  // The same on every rank. A fixed order could fall into step with that of MPI's own buffers.
  std::minstd_rand random;
  for (uint64_t sample = 0; sample < samples; ++sample) {
    std::shuffle(order.begin(), order.end(), random);
    for (const size_t which : order) {
      if (before_each) {
        before_each();
      }
      MPI_Barrier(comms[0]);
      const auto start = std::chrono::steady_clock::now();
      for (uint64_t i = 0; i < batch; ++i) {
        call(comms[which]);
      }
      const std::chrono::duration<double, std::micro> taken =
          std::chrono::steady_clock::now() - start;
      times[which].push_back(taken.count() / static_cast<double>(batch));
    }
  }
  std::vector<double> medians;
  for (const std::vector<double>& mine : times) {
    std::vector<double> slowest(samples);
    MPI_Reduce(mine.data(), slowest.data(), static_cast<int>(samples), MPI_DOUBLE, MPI_MAX, 0,
               comms[0]);
    std::sort(slowest.begin(), slowest.end());
    medians.push_back(slowest[samples / 2]);
  }
  MPI_Bcast(medians.data(), static_cast<int>(medians.size()), MPI_DOUBLE, 0, comms[0]);
  return medians;
}

} // namespace

MPI_Comm communicator_for(const std::string& algorithm, MPI_Comm comm) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Info_create(&info);
  if (algorithm == "stock") {
    MPI_Info_set(info, "ompi_comm_coll_preference", "^gpu");
  } else {
    MPI_Info_set(info, "coll_gpu_algorithm", algorithm.c_str());
  }
  MPI_Comm_dup_with_info(comm, info, &copy);
  MPI_Info_free(&info);
  return copy;
}

std::vector<double> time_calls(const std::vector<MPI_Comm>& comms,
                               const std::function<void(MPI_Comm)>& call, Sampling sampling) {
  const uint64_t given = std::exchange(sampling.samples, 1);
  const double estimate =
      medians_of(comms, call, sampling)[0] * static_cast<double>(sampling.batch);
  const double fitting = 1e3 * static_cast<double>(sampling.milliseconds) / estimate;
  sampling.samples = given != 0 ? given : static_cast<uint64_t>(std::clamp(fitting, 5.0, 1000.0));
  return medians_of(comms, call, sampling);
}

std::vector<double> time_first_calls(const std::function<void(MPI_Comm)>& call) {
  const double first = medians_of({MPI_COMM_WORLD}, call, {.samples = 1})[0];
  std::vector<MPI_Comm> copies(21);
  for (MPI_Comm& copy : copies) {
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  }
  auto next = copies.begin();
  const double later =
      medians_of({MPI_COMM_WORLD}, [&](MPI_Comm) { call(*next++); }, {.samples = copies.size()})[0];
  for (MPI_Comm& copy : copies) {
    MPI_Comm_free(&copy);
  }
  return {first, later};
}

int run_with_mpi(const std::function<int(int rank, int ranks)>& program) {
  int rank = 0;
  int ranks = 0;
  int status = kUsageStatus;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  try {
    status = program(rank, ranks);
  } catch (const UsageError& error) {
    std::cerr << (rank == 0 ? "collgpu: " + std::string(error.what()) + '\n' : "");
  }
  MPI_Finalize();
  return status;
}

} // namespace collgpu::tools
