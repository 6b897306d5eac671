#include "tools/workload.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

namespace collgpu::tools {
namespace {

constexpr size_t kPeriod = 262139;

template <class... Fields> void put(std::byte* to, Fields... fields) {
  ((std::memcpy(to, &fields, sizeof fields), to += sizeof fields), ...);
}

template <class T> Element element(std::string_view name, MPI_Datatype mpi, int nccl) {
  return {name, sizeof(T),       mpi,
          nccl, "sum, max, min", [](int value, std::byte* to) { put(to, static_cast<T>(value)); }};
}

/// From -7 to 8.
int value_at(size_t index, int rank) {
  uint64_t mixed = (index + kPeriod * rank + 1) * 0x9E3779B97F4A7C15;
  mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15;
  return static_cast<int>(mixed >> 60) - 7;
}

} // namespace

std::span<const Operation> operations() {
  static const std::array table{
      Operation{"sum", MPI_SUM, 0, [](int a, int b) { return a + b; }},
      Operation{"max", MPI_MAX, 2, [](int a, int b) { return std::max(a, b); }},
      Operation{"min", MPI_MIN, 3, [](int a, int b) { return std::min(a, b); }},
      Operation{"maxloc", MPI_MAXLOC, -1, [](int a, int b) { return std::max(a, b); }},
  };
  return table;
}

std::span<const Element> elements() {
  static const std::array table{
      element<float>("float", MPI_FLOAT, 7),
      element<double>("double", MPI_DOUBLE, 8),
      element<int8_t>("int8", MPI_INT8_T, 0),
      element<int32_t>("int32", MPI_INT32_T, 2),
      element<int64_t>("int64", MPI_INT64_T, 4),
      Element{"complex", 16, MPI_C_DOUBLE_COMPLEX, -1, "sum",
              [](int value, std::byte* to) { put(to, 1.0 * value, 2.0 * value); }},
      Element{"double-int", 16, MPI_DOUBLE_INT, -1, "maxloc",
              [](int value, std::byte* to) { put(to, 1.0 * value, 100 - value); }},
  };
  return table;
}

const std::vector<std::byte>& Workload::period_of(std::pair<int, int> ranks) {
  const auto [entry, is_new] = periods_.try_emplace(ranks, kPeriod * element_.size, kPoison);
  for (size_t i = 0; is_new && i < kPeriod; ++i) {
    int result = value_at(i, ranks.first);
    for (int other = ranks.first + 1; other < ranks.second; ++other) {
      result = operation_.apply(result, value_at(i, other));
    }
    element_.store(result, &entry->second[i * element_.size]);
  }
  return entry->second;
}

} // namespace collgpu::tools
