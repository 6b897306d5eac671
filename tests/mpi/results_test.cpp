// Results of the calls that the engine serves.
#include "tests/mpi/harness.h"

#include <cmath>
#include <complex>
#include <cstring>

namespace collgpu::test {
namespace {

template <class T> constexpr bool kIsComplex = !std::is_arithmetic_v<T>;

/// Integers take any value, and often zero. The others are such that no order rounds.
template <class T> T value_for(MPI_Op op, uint64_t bits) {
  if constexpr (kIsComplex<T>) {
    using Real = typename T::value_type;
    return {static_cast<Real>(bits % 3) - 1, static_cast<Real>((bits >> 8) % 2) * 2 - 1};
  } else if constexpr (std::is_floating_point_v<T>) {
    return op == MPI_PROD ? std::ldexp(T(bits % 2 == 0 ? 1 : -1), static_cast<int>(bits % 5) - 2)
                          : static_cast<T>(bits % 2001) / 4 - 250;
  } else {
    return (bits >> 20) % 4 == 0 && op != MPI_PROD ? 0 : static_cast<T>(bits);
  }
}

template <class T> T fold(MPI_Op op, T a, T b) {
  if constexpr (!kIsComplex<T>) {
    if (op == MPI_MIN || op == MPI_MAX) {
      return op == MPI_MIN ? std::min(a, b) : std::max(a, b);
    }
  }
  if constexpr (std::is_integral_v<T>) {
    const auto x = static_cast<uint64_t>(a); // NOLINT(bugprone-signed-char-misuse)
    const auto y = static_cast<uint64_t>(b); // NOLINT(bugprone-signed-char-misuse)
    for (const auto& [candidate, result] :
         std::initializer_list<std::pair<MPI_Op, uint64_t>>{{MPI_SUM, x + y},
                                                            {MPI_PROD, x * y},
                                                            {MPI_BAND, x & y},
                                                            {MPI_BOR, x | y},
                                                            {MPI_BXOR, x ^ y},
                                                            {MPI_LAND, x != 0 && y != 0},
                                                            {MPI_LOR, x != 0 || y != 0},
                                                            {MPI_LXOR, (x != 0) != (y != 0)}}) {
      if (candidate == op) {
        return static_cast<T>(result);
      }
    }
    throw std::logic_error("unknown operator");
  } else {
    return op == MPI_SUM ? a + b : a * b;
  }
}

template <class T> void expect_reduction(const Shape& shape, MPI_Datatype type, MPI_Op op) {
  const uint64_t seed = next_seed();
  expect_allreduce<T>(
      shape, type, op, [&](size_t i, int rank) { return value_for<T>(op, noise(i, rank, seed)); },
      [&](T a, T b) { return fold(op, a, b); });
}

template <class T>
void expect_operators(std::initializer_list<MPI_Datatype> types, bool logical = true) {
  std::vector<MPI_Op> ops{MPI_SUM, MPI_PROD};
  if (!kIsComplex<T>) {
    ops.insert(ops.end(), {MPI_MIN, MPI_MAX});
  }
  if (std::is_integral_v<T>) {
    ops.insert(ops.end(), {MPI_BAND, MPI_BOR, MPI_BXOR});
  }
  if (std::is_integral_v<T> && logical) {
    ops.insert(ops.end(), {MPI_LAND, MPI_LOR, MPI_LXOR});
  }
  for (MPI_Datatype type : types) {
    for (size_t i = 0; i < ops.size(); ++i) {
      std::array<char, MPI_MAX_OBJECT_NAME> name{};
      int length = 0;
      MPI_Type_get_name(type, name.data(), &length);
      SCOPED_TRACE(testing::Message() << name.data() << ", operator " << i);
      expect_reduction<T>({.count = type == *types.begin() ? 1200U : 37U, .in_place = i % 2 == 0},
                          type, ops[i]);
      const Place on_host{Memory::host, i % 3};
      expect_reduction<T>(
          {std::max<size_t>(1, 16 / sizeof(T) - i % 2), on_host, on_host, i % 2 != 0}, type,
          ops[i]);
    }
  }
}

TEST(Results, EveryOperatorOnEveryTypeOfC) {
  expect_operators<int8_t>({MPI_INT8_T, MPI_SIGNED_CHAR});
  expect_operators<uint8_t>({MPI_UINT8_T, MPI_UNSIGNED_CHAR});
  expect_operators<int16_t>({MPI_INT16_T, MPI_SHORT});
  expect_operators<uint16_t>({MPI_UINT16_T, MPI_UNSIGNED_SHORT});
  expect_operators<int32_t>({MPI_INT32_T, MPI_INT});
  expect_operators<uint32_t>({MPI_UINT32_T, MPI_UNSIGNED});
  expect_operators<int64_t>(
      {MPI_INT64_T, MPI_LONG, MPI_LONG_LONG, MPI_AINT, MPI_OFFSET, MPI_COUNT});
  expect_operators<uint64_t>({MPI_UINT64_T, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG});
  expect_operators<float>({MPI_FLOAT});
  expect_operators<double>({MPI_DOUBLE});
  expect_operators<std::complex<float>>({MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX});
  expect_operators<std::complex<double>>({MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX});
}

TEST(Results, EveryOperatorOnEveryTypeOfFortran) {
  expect_operators<int8_t>({MPI_INTEGER1}, false);
  expect_operators<int16_t>({MPI_INTEGER2}, false);
  expect_operators<int32_t>({MPI_INTEGER, MPI_INTEGER4}, false);
  expect_operators<int64_t>({MPI_INTEGER8}, false);
  expect_operators<float>({MPI_REAL, MPI_REAL4});
  expect_operators<double>({MPI_DOUBLE_PRECISION, MPI_REAL8});
  expect_operators<std::complex<float>>({MPI_COMPLEX, MPI_COMPLEX8});
  expect_operators<std::complex<double>>({MPI_DOUBLE_COMPLEX, MPI_COMPLEX16});
}

TEST(Results, AnyCount) {
  for (const size_t count : {1, 2, 3, 4, 5, 127, 128, 129, 511, 513, 4096, 16385, 65536, 262147}) {
    expect_sum({.count = count});
    expect_sum({.count = count, .in_place = true});
  }
}

TEST(Results, MessagesOfManyRounds) {
  expect_sum({.count = 9'000'001, .in_place = true, .calls = 2});
  expect_sum(
      {.count = 1'000'000, .receive = {.offset = 4 * static_cast<size_t>(rank_in())}, .calls = 2});
}

TEST(Results, AlignmentsThatDifferBetweenRanksAndBuffers) {
  for (const size_t count : {3, 1001, 50'021}) {
    for (const size_t step : {0, 1, 4, 8}) {
      const Shape shape{.count = count,
                        .send = {.offset = step * (rank_in() % 3)},
                        .receive = {.offset = step * (rank_in() % 2)}};
      SCOPED_TRACE(testing::Message() << "offsets in steps of " << step);
      expect_sum(shape);
      expect_reduction<int8_t>(shape, MPI_INT8_T, MPI_MAX);
      expect_reduction<std::complex<double>>(shape, MPI_C_DOUBLE_COMPLEX, MPI_PROD);
    }
  }
}

TEST(Results, BytesAtMixedOffsets) {
  for (size_t pair = 0; pair < size_t{16} * 16; pair += 7) {
    const size_t count = pair % 3 == 0 ? 1 + pair / 4 : pair % 3 == 1 ? 2040 + pair : 40'000 + pair;
    const Shape shape{.count = count,
                      .send = {.offset = pair / 16},
                      .receive = {.offset = pair % 16},
                      .calls = 2};
    SCOPED_TRACE(testing::Message() << "offsets " << pair / 16 << " and " << pair % 16);
    expect_reduction<int8_t>(shape, MPI_INT8_T, MPI_MAX);
    expect_reduction<int16_t>(shape, MPI_INT16_T, MPI_MAX);
  }
}

// The emulator catches a vector that is loaded from beyond it.
TEST(Results, BytesUpToTheEndOfTheAllocation) {
  if (usual_memory() != Memory::host) {
    gpu();
  }
  for (const size_t size : {35, 4099, 300'007}) {
    const tools::Allocation send(usual_memory(), size);
    const std::vector<int8_t> ones(size - 3, 1);
    const Buffer<int8_t> receive(ones);
    send.write(3, ones.data(), ones.size());
    for (int call = 0; call < 2; ++call) {
      receive.write(ones);
      MPI_Allreduce(send.data() + 3, receive.data(), static_cast<int>(ones.size()), MPI_INT8_T,
                    MPI_SUM, MPI_COMM_WORLD);
      EXPECT_TRUE(same(receive.read(), std::vector(ones.size(), static_cast<int8_t>(size_of()))));
    }
  }
}

TEST(Results, AnyMixOfHostAndDeviceBuffers) {
  const auto on = [](bool host) { return Place{host ? Memory::host : usual_memory()}; };
  const int me = rank_in();
  for (const size_t count : {2, 300'001}) {
    expect_sum({count, on(false), on(true)});
    expect_sum({count, on(true), on(false)});
    expect_sum({count, on(true), on(true)});
    expect_sum({count, on(me == 0), on(me == 0)});
    expect_sum({count, on(me != 0), on(me != 0), true});
    expect_sum({count, on(me % 2 == 0), on(me % 3 == 0)});
  }
}

TEST(Results, PoolVmmAndManagedMemory) {
  REQUIRE_GPU();
  for (const Memory memory : {Memory::pool, Memory::vmm, Memory::managed}) {
    for (const size_t count : {5, 100'000}) {
      expect_sum({count, {memory}, {memory}});
      expect_sum({count, {}, {rank_in() == size_of() - 1 ? memory : Memory::device}});
    }
  }
}

TEST(Results, SumsThatRoundGiveTheSameBitsOnEveryRankAndEveryTime) {
  for (const size_t count : {7, 70'000}) {
    std::vector<float> mine(count);
    for (size_t i = 0; i < count; ++i) {
      const uint64_t bits = noise(i, rank_in(), 0);
      mine[i] =
          std::ldexp(static_cast<float>(bits % 100'003) - 50'000, static_cast<int>(bits >> 59));
    }
    const Buffer send(mine);
    std::vector<uint32_t> first;
    for (int run = 0; run < 3; ++run) {
      const Buffer receive{std::vector<uint32_t>(count)};
      MPI_Allreduce(send.data(), receive.data(), static_cast<int>(count), MPI_FLOAT, MPI_SUM,
                    MPI_COMM_WORLD);
      if (run == 0) {
        first = receive.read();
        MPI_Bcast(first.data(), static_cast<int>(count), MPI_UINT32_T, 0, MPI_COMM_WORLD);
      }
      EXPECT_TRUE(same(receive.read(), first));
    }
  }
}

TEST(Results, ManyCallsBackToBack) {
  // Long enough for the stamps to start again. Each call takes the result of the one before.
  std::vector<uint32_t> expected(300, 1);
  const Buffer values(expected);
  for (int call = 0; call < 600; ++call) {
    const int count = 1 + call * 7 % 300;
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    std::for_each_n(expected.begin(), count, [](uint32_t& value) { value *= size_of(); });
    if (call % 20 == 19) { // Or an even number of ranks would shift everything to zero.
      EXPECT_TRUE(same(values.read(), expected));
      std::fill(expected.begin(), expected.end(), call);
      values.write(expected);
    }
  }
}

TEST(Huge, BuffersAboveFourGibibytes) {
  REQUIRE_GPU();
  constexpr size_t kBytes = (size_t{1} << 32) + 8 * kMiB + 16;
  gpu();
  const tools::Allocation buffer(Memory::device, kBytes);
  const std::array<size_t, 4> windows{0, (size_t{1} << 31) - 512, (size_t{1} << 32) - 512,
                                      kBytes - 1024};
  const auto window = [](size_t start, uint64_t factor) {
    std::vector<uint64_t> values(128);
    std::generate(values.begin(), values.end(), [&] { return ++start * factor; });
    return values;
  };
  for (const size_t start : windows) {
    buffer.write(start, window(start, rank_in() + 1).data(), 1024);
  }
  MPI_Allreduce(MPI_IN_PLACE, buffer.data(), kBytes / 8, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  for (const size_t start : windows) {
    std::vector<uint64_t> got(128);
    buffer.read(start, got.data(), 1024);
    EXPECT_TRUE(same(got, window(start, size_of() * (size_of() + 1) / 2))) << "at byte " << start;
  }
}

} // namespace
} // namespace collgpu::test
