// The data that the benchmark reduces, and the result that it must get.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace collgpu::tools {

struct Operation {
  std::string_view name;
  MPI_Op mpi;
  int nccl;
  int (*apply)(int, int);
};

struct Element {
  std::string_view name;
  size_t size;
  MPI_Datatype mpi;
  int nccl;
  void (*store)(int value, std::byte* to);
};

std::span<const Operation> operations();
std::span<const Element> elements();

/// One period of the data, which repeat. They are small pseudo-random whole numbers, so the result
/// is exact in any order; and the period is prime, so a misplaced piece shows.
struct Workload {
  Workload(const Element& element, const Operation& operation, int rank, int ranks);

  std::vector<std::byte> input;
  std::vector<std::byte> expected;
};

} // namespace collgpu::tools
