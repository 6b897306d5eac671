#include "kernels/host_reduce.h"

#include "base/float_modes.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

namespace collgpu::kernels {
namespace {

struct CombineArrays {
  template <Operator Op, class T>
  static COLLGPU_INLINE void run(const std::byte* left, const std::byte* right, std::byte* result,
                                 size_t bytes) {
    // The result is one of the operands or apart from both, so iterations are independent.
#pragma omp simd
    for (size_t i = 0; i < bytes / sizeof(T); ++i) {
      T a;
      T b;
      std::memcpy(&a, left + i * sizeof(T), sizeof(T));
      std::memcpy(&b, right + i * sizeof(T), sizeof(T));
      a = apply<Op>(a, b);
      std::memcpy(result + i * sizeof(T), &a, sizeof(T));
    }
  }
};

#if defined(__x86_64__) && !defined(__clang__)
__attribute__((target_clones("avx2", "default")))
#endif
void combine(unsigned code, const std::byte* left, const std::byte* right, std::byte* result,
             size_t bytes) {
  dispatch<CombineArrays>(code, left, right, result, bytes);
}

void combine_any(Reduction reduction, const std::byte* left, const std::byte* right,
                 std::byte* result, size_t bytes) {
  if (is_pair(reduction.type)) {
    return dispatch_pairs<CombineArrays>(code_of(reduction), left, right, result, bytes);
  }
  if (reduction.type != Type::long_double) {
    return combine(code_of(reduction), left, right, result, bytes);
  }
  constexpr std::array kByOperator{CombineArrays::run<Operator::sum, long double>,
                                   CombineArrays::run<Operator::prod, long double>,
                                   CombineArrays::run<Operator::min, long double>,
                                   CombineArrays::run<Operator::max, long double>};
  kByOperator[static_cast<size_t>(reduction.op)](left, right, result, bytes);
}

} // namespace

void reduce_on_host(Reduction reduction, std::span<const std::byte* const> sources,
                    std::byte* destination, size_t bytes) {
  if (sources.size() == 1) {
    std::memmove(destination, sources[0], bytes);
    return;
  }
  // No GPU takes long double. And the x87 unit would trap later, for what we had masked.
  std::optional<base::StandardFloatModes> as_on_a_gpu;
  if (reduction.type != Type::long_double) {
    as_on_a_gpu.emplace();
  }
  constexpr size_t kBlock = 8192; // The running result stays in the first-level cache.
  for (size_t at = 0; at < bytes; at += kBlock) {
    const std::byte* left = sources[0] + at;
    for (const std::byte* source : sources.subspan(1)) {
      combine_any(reduction, left, source + at, destination + at, std::min(kBlock, bytes - at));
      left = destination + at;
    }
  }
}

} // namespace collgpu::kernels
