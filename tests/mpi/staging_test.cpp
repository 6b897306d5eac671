// Calls on device buffers that no kernel serves.
#include "tests/mpi/trial.h"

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

TEST(Staging, InterCommunicators) {
  if (size_of() < 2) {
    GTEST_SKIP() << "needs two ranks";
  }
  const int side = rank_in() % 2;
  const FreshComm half(side);
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Intercomm_create(half.get(), 0, MPI_COMM_WORLD, 1 - side, 0, &inter);
  const int me = rank_in(inter);
  const int here = size_of(inter);
  const int there = size_of() - here;
  const auto value = [](int of_side, int rank, int index) {
    return 1000 * of_side + 100 * rank + index;
  };
  // The root is the first rank of side 1.
  const int root = side == 0 ? 0 : me == 0 ? MPI_ROOT : MPI_PROC_NULL;

  for (const Collective& collective : tools::collectives()) {
    using enum Collective::Sum;
    if (collective.sum == up_to_own || collective.sum == below_own) {
      continue; // MPI has no scans between groups.
    }
    const bool root_sends =
        collective.has_root() && Collective::count(collective.input, 1, 2, 0) == 0;
    const bool receives = !collective.has_root() || (root_sends ? side == 0 : root == MPI_ROOT);
    // Both sides of a reduce_scatter must send the same amount.
    const int count =
        collective.sum == all && Collective::is_per_rank(collective.input) ? there : 2;
    const int room = count * size_of();
    std::vector<int> mine(room);
    std::vector<int> expected(room, -1);
    std::vector<int> starts(size_of());
    for (int at = 0; at < room; ++at) {
      mine[at] = value(side, me, at);
      starts[at / count] =
          at / count * count * (collective.varies == Collective::Varies::types ? 4 : 1);
      if (receives && at < count * (Collective::is_per_rank(collective.output) ? there : 1)) {
        const auto [first, end] = collective.sources(me, at / count, there, 0);
        expected[at] = 0;
        for (int source = first; source < end; ++source) {
          expected[at] += value(1 - side, source, collective.source_block(me) * count + at % count);
        }
      }
    }
    const bool sends_from_receive = collective.name == "bcast" && root == MPI_ROOT;
    for (const Form form : kForms) {
      const Buffer send(mine);
      const Buffer receive(sends_from_receive ? mine : std::vector(room, -1));
      tools::Arguments arguments{
          {send.data(), std::vector(size_of(), count), starts, std::vector(size_of(), MPI_INT)},
          {},
          MPI_SUM,
          root,
          inter};
      arguments.receive = arguments.send;
      arguments.receive.data = receive.data();
      complete(collective, arguments, form);
      EXPECT_TRUE(same(receive.read(), sends_from_receive ? mine : expected))
          << collective.name << ", form " << static_cast<int>(form);
    }
  }
  MPI_Comm_free(&inter);
}

TEST(Staging, NeighbourhoodCollectivesLeaveTheBlocksOfMissingNeighboursAlone) {
  MPI_Comm line = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 1, std::array{size_of()}.data(), std::array{0}.data(), 0, &line);
  const int me = rank_in(line);
  const Buffer send(std::vector{10 * me, 10 * me + 1});
  const std::array ones{1, 1};
  const std::array places{0, 1};
  const std::array<MPI_Aint, 2> bytes{0, sizeof(int)};
  const std::array types{MPI_INT, MPI_INT};
  const auto expect = [&](bool personal, auto call) {
    const Buffer receive(std::vector{-1, -1});
    MPI_Request request = MPI_REQUEST_NULL;
    call(receive.data(), &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(receive.read(), (std::vector{me == 0 ? -1 : 10 * (me - 1) + (personal ? 1 : 0),
                                           me == size_of() - 1 ? -1 : 10 * (me + 1)}));
    if (request != MPI_REQUEST_NULL) {
      MPI_Request_free(&request);
    }
  };
  expect(false, [&](void* to, auto) {
    MPI_Neighbor_allgather(send.data(), 1, MPI_INT, to, 1, MPI_INT, line);
  });
  expect(false, [&](void* to, auto request) {
    MPI_Ineighbor_allgatherv(send.data(), 1, MPI_INT, to, ones.data(), places.data(), MPI_INT, line,
                             request);
  });
  expect(true, [&](void* to, auto request) {
    COLLGPU_PERSISTENT(Neighbor_alltoall)
    (send.data(), 1, MPI_INT, to, 1, MPI_INT, line, MPI_INFO_NULL, request);
    MPI_Start(request);
  });
  expect(true, [&](void* to, auto) {
    MPI_Neighbor_alltoallv(send.data(), ones.data(), places.data(), MPI_INT, to, ones.data(),
                           places.data(), MPI_INT, line);
  });
  expect(true, [&](void* to, auto request) {
    MPI_Ineighbor_alltoallw(send.data(), ones.data(), bytes.data(), types.data(), to, ones.data(),
                            bytes.data(), types.data(), line, request);
  });
  MPI_Comm_free(&line);
}

TEST(Staging, CallsBetweenVotesDoNotInheritOpenMpisIntegerFaults) {
  REQUIRE_GPU();
  const FreshComm comm;
  const Shape on_device{.comm = comm.get()};
  pass_early_votes(comm.get(), Form::blocking);
  const auto value = [](size_t i, int rank) { return noise(i, rank, 4); };
  expect_allreduce<uint64_t>(on_device, MPI_UNSIGNED_LONG, MPI_MAX, value,
                             [](uint64_t a, uint64_t b) { return std::max(a, b); });
  expect_allreduce<uint8_t>(on_device, MPI_UINT8_T, MPI_SUM, value, std::plus<uint8_t>{});
  for (int call = 7; call <= 9; ++call) { // The eighth wakes the engine.
    expect_sum(on_device);
  }
}

TEST(Staging, CallsBetweenVotesDoNotInheritOpenMpisHangs) {
  REQUIRE_GPU();
  const FreshComm comm;
  const int me = rank_in();
  const int ranks = size_of();
  pass_early_votes(comm.get(), Form::blocking);
  pass_early_votes(comm.get(), Form::nonblocking);

  // Allgatherv, with a send type that is larger on some ranks.
  constexpr int kCount = 600;
  MPI_Datatype row = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(me % 2 == 0 ? 1 : kCount, MPI_INT, &row);
  MPI_Type_commit(&row);
  std::vector<int> starts;
  std::vector<int> expected;
  for (int rank = 0; rank < ranks; ++rank) {
    starts.push_back(rank * kCount);
    expected.insert(expected.end(), kCount, rank);
  }
  const Buffer own(std::vector(kCount, me));
  const Buffer all(std::vector(expected.size(), -1));
  MPI_Allgatherv(own.data(), me % 2 == 0 ? kCount : 1, row, all.data(),
                 std::vector(ranks, kCount).data(), starts.data(), MPI_INT, comm.get());
  EXPECT_TRUE(same(all.read(), expected));
  MPI_Type_free(&row);

  // Ialltoallv in place, in which rank 0 has nothing, and then a call that it must not miss.
  std::vector counts(ranks, me == 0 ? 0 : 1);
  counts[0] = 0;
  complete(*collective_named("alltoallv"),
           {{MPI_IN_PLACE, counts, starts, {MPI_INT}},
            {all.data(), counts, starts, {MPI_INT}},
            MPI_OP_NULL,
            0,
            comm.get()},
           Form::nonblocking);
  for (int rank = 1; me != 0 && rank < ranks; ++rank) {
    expected[starts[rank]] = me;
  }
  EXPECT_TRUE(same(all.read(), expected));
  Trial({collective_named("allreduce"), Form::nonblocking, comm.get()}).run();
}

} // namespace
} // namespace collgpu::test
