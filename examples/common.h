// What the two CUDA examples share. It is all ordinary MPI and CUDA.
#pragma once

#include <cuda_runtime.h>
#include <mpi.h>

#include <cstdio>

inline void check(cudaError_t error) {
  if (error != cudaSuccess) {
    std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

/// Starts MPI, and gives the ranks of a node its GPUs in turn.
struct Job {
  int rank = 0;
  int ranks = 0;

  Job() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm node = MPI_COMM_NULL;
    int local_rank = 0;
    int gpus = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    check(cudaGetDeviceCount(&gpus));
    check(cudaSetDevice(local_rank % gpus));
  }
  ~Job() { MPI_Finalize(); }

  /// Runs `step` that many times, and prints the time of all but the first tenth.
  template <class Step> void time(int steps, Step step) const {
    const int warm_up = steps / 10;
    double start = 0;
    for (int done = 0; done < steps; ++done) {
      start = done == warm_up ? MPI_Wtime() : start;
      step();
    }
    if (rank == 0) {
      std::printf("%.1f us per step\n", (MPI_Wtime() - start) * 1e6 / (steps - warm_up));
    }
  }
};

/// Zeroed device memory.
template <class T> struct DeviceArray {
  T* data = nullptr;

  explicit DeviceArray(size_t count) {
    check(cudaMalloc(&data, count * sizeof(T)));
    check(cudaMemset(data, 0, count * sizeof(T)));
  }
  ~DeviceArray() { cudaFree(data); }
  DeviceArray(const DeviceArray&) = delete;

  T first() const {
    T value;
    check(cudaMemcpy(&value, data, sizeof value, cudaMemcpyDeviceToHost));
    return value;
  }
};

constexpr int kThreads = 256;

inline __device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
