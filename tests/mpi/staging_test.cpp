// Calls on device buffers that no kernel serves.
#include "tests/mpi/harness.h"

#include <numeric>

namespace collgpu::test {
namespace {

class UserOp {
public:
  UserOp(MPI_User_function* function, bool commutes) {
    MPI_Op_create(function, commutes ? 1 : 0, &op);
  }
  ~UserOp() { MPI_Op_free(&op); }
  UserOp(const UserOp&) = delete;
  UserOp& operator=(const UserOp&) = delete;

  MPI_Op op = MPI_OP_NULL;
};

/// x -> scale * x + shift. Composing these does not commute.
struct Affine {
  uint32_t scale;
  uint32_t shift;

  bool operator==(const Affine&) const = default;
  static Affine compose(Affine a, Affine b) {
    return {a.scale * b.scale, a.shift * b.scale + b.shift};
  }
};

TEST(Staging, AUserOperatorSeesHostMemoryInRankOrder) {
  const UserOp compose(
      [](void* in, void* inout, int* count, MPI_Datatype*) {
        std::transform(static_cast<Affine*>(in), static_cast<Affine*>(in) + *count,
                       static_cast<Affine*>(inout), static_cast<Affine*>(inout), Affine::compose);
      },
      false);
  const auto value = [](size_t i, int rank) {
    return std::bit_cast<Affine>(noise(i, rank, 1) | 1);
  };
  for (const size_t count : {1, 300'000}) {
    for (const bool in_place : {false, true}) {
      const Place some_on_host{rank_in() == 1 ? Memory::host : usual_memory()};
      expect_allreduce<Affine>({count, {}, some_on_host, in_place}, MPI_UINT64_T, compose.op, value,
                               Affine::compose);
    }
  }
}

TEST(Staging, PairsAndLongDoubles) {
  struct Located {
    double value;
    int rank;
    bool operator==(const Located&) const = default;
  };
  expect_allreduce<Located>(
      {}, MPI_DOUBLE_INT, MPI_MAXLOC,
      [](size_t i, int rank) { return Located{static_cast<double>(noise(i, rank, 2) % 3), rank}; },
      [](Located a, Located b) { return b.value > a.value ? b : a; });
  expect_allreduce<long double>(
      {.in_place = true}, MPI_LONG_DOUBLE, MPI_SUM,
      [](size_t i, int rank) { return static_cast<long double>(noise(i, rank, 3) >> 10); },
      std::plus{});
}

TEST(Staging, ADerivedTypeLeavesItsGapsAlone) {
  // Of every 12 ints, those at 2, 5 and 8, addressed from 2 ints before the first.
  static constexpr std::array kPlaces{2, 5, 8};
  constexpr int kCount = 50;
  constexpr int kInts = 12;
  MPI_Datatype sparse = MPI_DATATYPE_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(kPlaces.size(), 1, kPlaces.data(), MPI_INT, &sparse);
  MPI_Type_create_resized(sparse, 0, kInts * sizeof(int), &type);
  MPI_Type_commit(&type);
  const UserOp add(
      [](void* in, void* inout, int* count, MPI_Datatype*) {
        for (int element = 0; element < *count; ++element) {
          for (const int place : kPlaces) {
            static_cast<int*>(inout)[element * kInts + place] +=
                static_cast<int*>(in)[element * kInts + place];
          }
        }
      },
      true);

  std::vector<int> mine(size_t{kCount} * kInts);
  std::iota(mine.begin(), mine.end(), 0);
  std::vector<int> expected(mine.size(), -1);
  const Buffer send(mine);
  const Buffer receive(expected);
  MPI_Allreduce(send.data(), receive.data(), kCount, type, add.op, MPI_COMM_WORLD);
  for (int element = 0; element < kCount; ++element) {
    for (const int place : kPlaces) {
      expected[element * kInts + place] = mine[element * kInts + place] * size_of();
    }
  }
  EXPECT_TRUE(same(receive.read(), expected));
  MPI_Type_free(&type);
  MPI_Type_free(&sparse);
}

TEST(Staging, AnInterCommunicatorGetsTheOtherSidesSum) {
  const int side = rank_in() % 2;
  if (size_of() < 2) {
    GTEST_SKIP() << "needs two ranks";
  }
  const FreshComm half(side);
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Intercomm_create(half.get(), 0, MPI_COMM_WORLD, 1 - side, 0, &inter);
  const Buffer send(std::vector(100, 1 + side));
  const Buffer receive(std::vector(100, 0));
  MPI_Allreduce(send.data(), receive.data(), 100, MPI_INT, MPI_SUM, inter);
  EXPECT_TRUE(
      same(receive.read(), std::vector(100, (2 - side) * (size_of() - size_of(half.get())))));
  MPI_Comm_free(&inter);
}

TEST(Staging, CallsBetweenVotesDoNotInheritOpenMpisIntegerFaults) {
  REQUIRE_GPU();
  const FreshComm comm;
  const Shape on_device{.comm = comm.get()};
  for (int call = 1; call <= 4; ++call) {
    expect_sum({.send = {Memory::host}, .receive = {Memory::host}, .comm = comm.get()});
  }
  const auto value = [](size_t i, int rank) { return noise(i, rank, 4); };
  expect_allreduce<uint64_t>(on_device, MPI_UNSIGNED_LONG, MPI_MAX, value,
                             [](uint64_t a, uint64_t b) { return std::max(a, b); });
  expect_allreduce<uint8_t>(on_device, MPI_UINT8_T, MPI_SUM, value, std::plus<uint8_t>{});
  for (int call = 7; call <= 9; ++call) { // The eighth wakes the engine.
    expect_sum(on_device);
  }
}

} // namespace
} // namespace collgpu::test
