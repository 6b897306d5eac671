// Conjugate gradients for A x = b, where A has the rows (-1, 2.01, -1) and is cut among the ranks.
// A step gathers the ends of each rank's part and sums two dot products, all in device memory.
#include "common.h"

#include <cub/block/block_reduce.cuh>

#include <utility>

constexpr int kRows = 1 << 16; // On each rank.
constexpr int kBlocks = kRows / kThreads;
constexpr double kDiagonal = 2.01;

__device__ void add_up(double term, double* sum) {
  __shared__ cub::BlockReduce<double, kThreads>::TempStorage room;
  const double total = cub::BlockReduce<double, kThreads>(room).Sum(term);
  if (threadIdx.x == 0) {
    atomicAdd(sum, total);
  }
}

// b is chosen so that the solution is all ones.
__global__ void start(double* r, double* rr, int rank, int ranks) {
  const int i = thread_index();
  r[i] = kDiagonal - (rank > 0 || i > 0) - (rank < ranks - 1 || i < kRows - 1);
  add_up(r[i] * r[i], rr);
}

__global__ void turn(double* p, const double* r, const double* rr, const double* old_rr,
                     double* own_ends, double* pq) {
  const int i = thread_index();
  p[i] = r[i] + (*old_rr == 0 ? 0 : *rr / *old_rr * p[i]);
  if (i == 0 || i == kRows - 1) {
    own_ends[i != 0] = p[i];
    *pq = 0;
  }
}

__global__ void multiply(double* q, const double* p, const double* left, const double* right,
                         double* pq, double* next_rr) {
  const int i = thread_index();
  q[i] = kDiagonal * p[i] - (i > 0 ? p[i - 1] : *left) - (i < kRows - 1 ? p[i + 1] : *right);
  add_up(p[i] * q[i], pq);
  if (i == 0) {
    *next_rr = 0;
  }
}

__global__ void advance(double* x, double* r, const double* p, const double* q, const double* rr,
                        const double* pq, double* next_rr) {
  const int i = thread_index();
  x[i] += *rr / *pq * p[i];
  r[i] -= *rr / *pq * q[i];
  add_up(r[i] * r[i], next_rr);
}

__global__ void compare(const double* x, double* error) {
  add_up((x[thread_index()] - 1) * (x[thread_index()] - 1), error);
}

void sum(double* value) {
  check(cudaDeviceSynchronize());
  MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

int main() {
  const Job job;
  const DeviceArray<double> x(kRows), r(kRows), p(kRows), q(kRows), norms(2), pq(1), error(1);
  const DeviceArray<double> own_ends(2), ends(2 * job.ranks + 2); // With a zero at either side.
  double* rr = norms.data;
  double* other_rr = norms.data + 1;

  start<<<kBlocks, kThreads>>>(r.data, rr, job.rank, job.ranks);
  sum(rr);
  job.time(300, [&] {
    turn<<<kBlocks, kThreads>>>(p.data, r.data, rr, other_rr, own_ends.data, pq.data);
    check(cudaDeviceSynchronize());
    MPI_Allgather(own_ends.data, 2, MPI_DOUBLE, ends.data + 1, 2, MPI_DOUBLE, MPI_COMM_WORLD);
    const double* left = ends.data + 2 * job.rank;
    multiply<<<kBlocks, kThreads>>>(q.data, p.data, left, left + 3, pq.data, other_rr);
    sum(pq.data);
    advance<<<kBlocks, kThreads>>>(x.data, r.data, p.data, q.data, rr, pq.data, other_rr);
    sum(other_rr);
    std::swap(rr, other_rr);
  });
  compare<<<kBlocks, kThreads>>>(x.data, error.data);
  sum(error.data);
  const bool is_right = error.first() < 1e-12;
  std::puts(is_right ? "right" : "wrong");
  return is_right ? 0 : 1;
}
