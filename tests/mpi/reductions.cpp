#include "tests/mpi/reductions.h"

#include <algorithm>
#include <complex>
#include <cstring>

namespace collgpu::test {
namespace {

template <class T> T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T> void store(std::byte* to, T value) { std::memcpy(to, &value, sizeof value); }

template <class T, auto Make, auto Fold> Reduction of(MPI_Datatype type, MPI_Op op) {
  return {type, op, sizeof(T),
          [](uint64_t bits, std::byte* to) { store(to, static_cast<T>(Make(bits))); },
          [](std::byte* left, const std::byte* right) {
            store(left, static_cast<T>(Fold(load<T>(left), load<T>(right))));
          }};
}

template <class Value, class Index, bool Greatest> Reduction located(MPI_Datatype type) {
  struct Pair {
    Value value;
    Index index;
  };
  return {type, Greatest ? MPI_MAXLOC : MPI_MINLOC, sizeof(Pair),
          [](uint64_t bits, std::byte* to) {
            store(to, static_cast<Value>(static_cast<int>(bits % 4) - 2));
            store(to + offsetof(Pair, index), static_cast<Index>((bits >> 8) % 1000));
          },
          [](std::byte* left, const std::byte* right) {
            const auto key = [](const std::byte* pair) {
              return std::pair(Greatest ? -load<Value>(pair) : load<Value>(pair),
                               load<Index>(pair + offsetof(Pair, index)));
            };
            if (key(right) < key(left)) {
              store(left, load<Value>(right));
              store(left + offsetof(Pair, index), key(right).second);
            }
          }};
}

constexpr auto kAny = [](uint64_t bits) { return bits; };
constexpr auto kSmall = [](uint64_t bits) { return static_cast<int>(bits % 2001) - 1000; };
constexpr auto kTruth = [](uint64_t bits) { return bits % 5 != 0; };
constexpr auto kComplex = [](uint64_t bits) {
  return std::complex<double>(static_cast<double>(bits % 7), static_cast<double>((bits >> 8) % 5));
};
constexpr auto kSum = [](auto a, auto b) { return a + b; };
constexpr auto kMax = [](auto a, auto b) { return std::max(a, b); };

/// Of maps x -> scale * x + shift, with the scale in the upper half. It does not commute.
constexpr auto kCompose = [](uint64_t a, uint64_t b) {
  return ((a >> 32) * (b >> 32)) << 32 | static_cast<uint32_t>(a * (b >> 32) + b);
};

Reduction users() {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(
      [](void* in, void* inout, int* count, MPI_Datatype*) {
        for (size_t at = 0; at < *count * sizeof(uint64_t); at += sizeof(uint64_t)) {
          std::byte* right = static_cast<std::byte*>(inout) + at;
          store(right,
                kCompose(load<uint64_t>(static_cast<std::byte*>(in) + at), load<uint64_t>(right)));
        }
      },
      0, &op);
  Reduction reduction = of<uint64_t, kAny, kCompose>(MPI_UINT64_T, op);
  reduction.is_users = true;
  return reduction;
}

} // namespace

const std::vector<Reduction>& reductions() {
  static const std::vector table{
      of<float, kSmall, kSum>(MPI_FLOAT, MPI_SUM),
      of<double, kSmall, kSum>(MPI_DOUBLE_PRECISION, MPI_SUM),
      of<double, kSmall, kMax>(MPI_DOUBLE, MPI_MAX),
      of<std::complex<double>, kComplex, kSum>(MPI_DOUBLE_COMPLEX, MPI_SUM),
      of<int8_t, kAny, kSum>(MPI_INT8_T, MPI_SUM),
      of<uint16_t, kAny, [](uint32_t a, uint32_t b) { return a * b; }>(MPI_UINT16_T, MPI_PROD),
      of<uint64_t, kAny, kMax>(MPI_UNSIGNED_LONG, MPI_MAX),
      of<uint32_t, kAny, [](auto a, auto b) { return a ^ b; }>(MPI_UNSIGNED, MPI_BXOR),
      of<bool, kTruth, [](bool a, bool b) { return a && b; }>(MPI_C_BOOL, MPI_LAND),
      of<int32_t, kTruth, [](auto a, auto b) { return a != b; }>(MPI_LOGICAL, MPI_LXOR),
      located<double, int, true>(MPI_DOUBLE_INT),
      located<double, int, false>(MPI_DOUBLE_INT),
      located<long, int, false>(MPI_LONG_INT),
      located<short, int, true>(MPI_SHORT_INT),
      located<float, int, true>(MPI_FLOAT_INT),
      located<int, int, false>(MPI_2INT),
      located<int, int, true>(MPI_2INTEGER),
      located<float, float, false>(MPI_2REAL),
      located<double, double, true>(MPI_2DOUBLE_PRECISION),
      users(),
  };
  return table;
}

} // namespace collgpu::test
