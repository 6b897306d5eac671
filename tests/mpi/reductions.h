// Pairs of type and operator for the random tests, each with a plain reference.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace collgpu::test {

/// The functions write an element's fields, and never its padding.
struct Reduction {
  MPI_Datatype type;
  MPI_Op op;
  size_t extent;
  /// Values are such that no order of operations rounds.
  void (*make)(uint64_t bits, std::byte* element);
  void (*fold)(std::byte* left, const std::byte* right);
  bool is_users = false;
};

/// The first is the sum of floats.
const std::vector<Reduction>& reductions();

} // namespace collgpu::test
