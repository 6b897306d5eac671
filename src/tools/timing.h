// How the tools time a collective.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace collgpu::tools {

/// A copy of `comm` on which coll/gpu runs `algorithm` or, if that is "stock", is absent. Jobs
/// differ by more than algorithms do, so they can only be compared within one.
MPI_Comm communicator_for(const std::string& algorithm, MPI_Comm comm = MPI_COMM_WORLD);

struct Sampling {
  uint64_t samples = 0; ///< Zero means as many as fit the time.
  uint64_t milliseconds = 200;
  uint64_t batch = 1;                  ///< Calls back to back in a sample.
  std::function<void()> before_each{}; ///< Not timed.
};

/// For each communicator, the median of the slowest rank's microseconds per call after a barrier.
/// They have the same ranks, and take turns.
std::vector<double> time_calls(const std::vector<MPI_Comm>& comms,
                               const std::function<void(MPI_Comm)>& call, Sampling sampling = {});

/// Like time_calls, for the very next call on MPI_COMM_WORLD, and for the first on new copies of
/// it.
std::vector<double> time_first_calls(const std::function<void(MPI_Comm)>& call);

/// Runs `program(rank, ranks)` between MPI_Init and MPI_Finalize. Every rank reads the same
/// arguments, so only the first reports a UsageError.
int run_with_mpi(const std::function<int(int rank, int ranks)>& program);

} // namespace collgpu::tools
