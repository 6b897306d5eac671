// The transposes of a 3-D FFT with slabs: a cube of complex numbers goes from being cut along x to
// being cut along y, and back. Subarray datatypes describe the blocks, so nothing is packed by
// hand.
#include "common.h"

#include <vector>

constexpr int kSlab = 32; // Planes on each rank.

__global__ void fill(double2* slab, int edge, int rank) {
  const int i = thread_index();
  slab[i] = {1.0 * rank * kSlab * edge * edge + i, 1.0 * rank};
}

// Each number tells where in the cube it began.
__global__ void compare(const double2* slab, int edge, int rank, int* wrong) {
  const int i = thread_index();
  const int x = i / (kSlab * edge);
  const int y = i / edge % kSlab + rank * kSlab;
  if (slab[i].x != (1.0 * x * edge + y) * edge + i % edge || slab[i].y != x / kSlab) {
    *wrong = 1;
  }
}

/// The part of a slab, thin along `thin_axis`, that meets each rank's slab of the other kind.
std::vector<MPI_Datatype> blocks_of(int thin_axis, int ranks) {
  const int edge = kSlab * ranks;
  std::vector<MPI_Datatype> types(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    int whole[] = {edge, edge, edge};
    int start[] = {0, 0, 0};
    const int part[] = {kSlab, kSlab, edge};
    whole[thin_axis] = kSlab;
    start[1 - thin_axis] = rank * kSlab;
    MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_C_DOUBLE_COMPLEX,
                             &types[rank]);
    MPI_Type_commit(&types[rank]);
  }
  return types;
}

int main() {
  const Job job;
  const int edge = kSlab * job.ranks;
  const int count = kSlab * edge * edge;
  const DeviceArray<double2> along_x(count), along_y(count);
  const DeviceArray<int> wrong(1);
  const std::vector<MPI_Datatype> x_blocks = blocks_of(0, job.ranks);
  const std::vector<MPI_Datatype> y_blocks = blocks_of(1, job.ranks);
  const std::vector<int> ones(job.ranks, 1), zeros(job.ranks, 0);
  const auto transpose = [&](const auto& from, const auto& sent, auto& to, const auto& received) {
    check(cudaMemset(to.data, 0, count * sizeof(double2)));
    check(cudaDeviceSynchronize());
    MPI_Alltoallw(from.data, ones.data(), zeros.data(), sent.data(), to.data, ones.data(),
                  zeros.data(), received.data(), MPI_COMM_WORLD);
  };

  fill<<<count / kThreads, kThreads>>>(along_x.data, edge, job.rank);
  job.time(30, [&] {
    transpose(along_x, x_blocks, along_y, y_blocks);
    transpose(along_y, y_blocks, along_x, x_blocks);
  });
  compare<<<count / kThreads, kThreads>>>(along_y.data, edge, job.rank, wrong.data);
  const bool is_right = wrong.first() == 0;
  std::puts(is_right ? "right" : "wrong");
  return is_right ? 0 : 1;
}
