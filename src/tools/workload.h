// The data that the benchmark sends, and the result that it must get.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <map>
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
  int nccl;                    ///< Negative if NCCL has no such type.
  std::string_view operations; ///< The names of those that it takes.
  void (*store)(int value, std::byte* to);
};

std::span<const Operation> operations();
std::span<const Element> elements();

/// The data repeat, and are small pseudo-random whole numbers. So a result is exact in any order,
/// and since the period is prime, a misplaced piece shows.
class Workload {
public:
  /// Fills an output before a call, and an element's padding.
  static constexpr std::byte kPoison{0x7B};

  Workload(const Element& element, const Operation& operation)
      : element_(element), operation_(operation) {}

  /// One period of the reduction over some ranks, given as the first and past the last.
  const std::vector<std::byte>& period_of(std::pair<int, int> ranks);

private:
  const Element& element_;
  const Operation& operation_;
  std::map<std::pair<int, int>, std::vector<std::byte>> periods_;
};

} // namespace collgpu::tools
