// What random trials are unlikely to hit in the collectives other than allreduce.
#include "tests/mpi/trial.h"

#include <cmath>
#include <cstring>
#include <numeric>

namespace collgpu::test {
namespace {

TEST(Long, EveryCollectiveOverManyRounds) {
  for (int turn = 0; const Collective& collective : tools::collectives()) {
    const bool per_rank =
        Collective::is_per_rank(collective.input) || Collective::is_per_rank(collective.output);
    ++turn;
    Trial trial({.collective = &collective,
                 .form = turn % 4 == 3 ? Form::nonblocking : Form::blocking,
                 .count = size_t{7'000'003} / (per_rank ? size_of() : 1),
                 .root = size_of() - 1,
                 .in_place = turn % 3 == 0,
                 .derived_types = collective.varies == Collective::Varies::types,
                 .seed = 1});
    trial.run();
  }
}

TEST(Collectives, BuffersThatAreUsedAgain) {
  for (const Collective& collective : tools::collectives()) {
    Terms terms{.collective = &collective,
                .count = setting("COLLGPU_TEST_COUNT", 66'001),
                .root = size_of() / 2,
                .seed = 1};
    Trial(terms).run(2);
    terms.count = 1001;
    for (const Form form : {Form::nonblocking, Form::persistent}) {
      terms.form = form;
      terms.in_place = form == Form::persistent;
      Trial(terms).run(3);
    }
  }
}

TEST(Collectives, BuffersWithGapsThatAreUsedAgain) {
  Dice dice(3);
  for (int trial = 0; trial < 60;) {
    Terms terms = dice.draw(MPI_COMM_WORLD, dice.one_in(2) ? Form::blocking : Form::nonblocking);
    terms.derived_types = true;
    terms.any_memory = false;
    terms.count %= 2000;
    if (terms.collective->sum == Collective::Sum::none) {
      Trial(terms).run(2);
      ++trial;
    }
  }
}

TEST(Collectives, EachInEveryForm) {
  const FreshComm comm;
  for (const Form form : kForms) {
    for (const Collective& collective : tools::collectives()) {
      Trial({&collective, form, comm.get()}).run();
    }
  }
}

TEST(Collectives, ReduceScatterInPlaceWritesOnlyItsShare) {
  const int ranks = size_of();
  // The first share is the shortest, so later ones run over several inputs. Some are empty.
  std::vector<int> counts(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    counts[rank] = rank % 3 == 2 ? 0 : 1 + rank * 400'001;
  }
  std::vector<uint32_t> values(std::accumulate(counts.begin(), counts.end(), 0));
  std::iota(values.begin(), values.end(), 0);
  const Buffer buffer(values);
  MPI_Reduce_scatter(MPI_IN_PLACE, buffer.data(), counts.data(), MPI_UINT32_T, MPI_SUM,
                     MPI_COMM_WORLD);
  const int first = std::accumulate(counts.begin(), counts.begin() + rank_in(), 0);
  for (int i = 0; i < counts[rank_in()]; ++i) {
    values[i] = (first + i) * ranks;
  }
  EXPECT_TRUE(same(buffer.read(), values));
}

TEST(Collectives, ReduceLocal) {
  for (const Reduction& reduction : reductions()) {
    for (const Memory input_memory : {usual_memory(), Memory::host}) {
      constexpr int kCount = 1001;
      std::vector<std::byte> in(kCount * reduction.extent, std::byte{1});
      std::vector<std::byte> inout(in.size(), std::byte{2});
      std::vector<std::byte> expected = inout;
      for (size_t at = 0; at < in.size(); at += reduction.extent) {
        reduction.make(noise(at, 0, 1), &in[at]);
        reduction.make(noise(at, 1, 1), &inout[at]);
        reduction.make(noise(at, 0, 1), &expected[at]);
        reduction.fold(&expected[at], &inout[at]);
      }
      const Buffer left(in, {input_memory});
      const Buffer right(inout);
      if (usual_memory() != Memory::host || reduction.type == MPI_FLOAT) { // Or it is Open MPI's.
        MPI_Reduce_local(left.data(), right.data(), kCount, reduction.type, reduction.op);
        EXPECT_TRUE(same(right.read(), expected)) << &reduction - reductions().data();
      }
    }
  }
}

TEST(Collectives, LongDoubles) {
  expect_sum({});
  const auto value = [](size_t i, int rank) {
    return static_cast<long double>(noise(i, rank, 3) >> 10);
  };
  expect_allreduce<long double>({.in_place = true}, MPI_LONG_DOUBLE, MPI_SUM, value, std::plus{});
  expect_allreduce<long double>({}, MPI_LONG_DOUBLE, MPI_MIN, value,
                                [](long double a, long double b) { return std::min(a, b); });
}

// As in a 3-D FFT: from slabs along the first axis to slabs along the last.
TEST(Collectives, ATransposeOfSubarraysLeavesTheHaloAlone) {
  constexpr int kSlab = 24;
  constexpr int kMiddle = 50;
  const int me = rank_in();
  const int ranks = size_of();
  const int edge = kSlab * ranks;
  const std::array before{kSlab, kMiddle, edge};
  const std::array after{edge, kMiddle, kSlab + 2};
  const auto value = [](int x, int y, int z) { return 1e6 * x + 1e3 * y + z; };
  std::vector<double> mine;
  std::vector<double> expected;
  for (int row = 0; row < edge * kMiddle; ++row) {
    for (int z = 0; row < kSlab * kMiddle && z < edge; ++z) {
      mine.push_back(value(me * kSlab + row / kMiddle, row % kMiddle, z));
    }
    for (int z = -1; z <= kSlab; ++z) {
      expected.push_back(z < 0 || z == kSlab ? -1
                                             : value(row / kMiddle, row % kMiddle, me * kSlab + z));
    }
  }
  std::vector<MPI_Datatype> types(2 * static_cast<size_t>(ranks));
  for (int rank = 0; rank < ranks; ++rank) {
    const std::array part{kSlab, kMiddle, kSlab};
    MPI_Type_create_subarray(3, before.data(), part.data(), std::array{0, 0, rank * kSlab}.data(),
                             MPI_ORDER_C, MPI_DOUBLE, &types[rank]);
    MPI_Type_create_subarray(3, after.data(), part.data(), std::array{rank * kSlab, 0, 1}.data(),
                             MPI_ORDER_C, MPI_DOUBLE, &types[ranks + rank]);
  }
  std::for_each(types.begin(), types.end(), [](MPI_Datatype& type) { MPI_Type_commit(&type); });
  const FreshComm comm;
  const Buffer send(mine);
  const Buffer receive(std::vector(expected.size(), -1.0));
  const std::vector ones(ranks, 1);
  const std::vector zeros(ranks, 0);
  for (int call = 0; call < 3; ++call) {
    receive.write(std::vector(expected.size(), -1.0));
    MPI_Alltoallw(send.data(), ones.data(), zeros.data(), types.data(), receive.data(), ones.data(),
                  zeros.data(), &types[ranks], comm.get());
    EXPECT_TRUE(same(receive.read(), expected));
  }
  std::for_each(types.begin(), types.end(), [](MPI_Datatype& type) { MPI_Type_free(&type); });
}

TEST(Collectives, ALongIrregularType) {
  constexpr int kCount = 40'000;
  std::vector<int> places(kCount);
  std::vector<int> sent(size_t{4} * kCount, -1);
  for (int i = 0; i < kCount; ++i) {
    places[i] = 4 * i + static_cast<int>(noise(i, 0, 0) % 3);
    sent[places[i]] = i;
  }
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(kCount, 1, places.data(), MPI_INT, &type);
  MPI_Type_commit(&type);
  const Buffer buffer(rank_in() == 0 ? sent : std::vector(sent.size(), -1));
  MPI_Bcast(buffer.data(), 1, type, 0, MPI_COMM_WORLD);
  EXPECT_TRUE(same(buffer.read(), sent));
  MPI_Type_free(&type);
}

TEST(Collectives, ATypeOfAbsoluteAddressesOnTheHostAndTheGpu) {
  const FreshComm dormant;
  pass_early_votes(dormant.get(), Form::blocking);
  expect_sum({});
  for (MPI_Comm comm : {MPI_COMM_WORLD, dormant.get()}) {
    const auto contents = [](int value) { return std::vector(100, rank_in() == 0 ? value : 0); };
    const Buffer on_heap(contents(1), {Memory::host});
    const Buffer on_gpu(contents(2));
    int on_stack = contents(3)[0];
    std::array<MPI_Aint, 3> addresses{};
    MPI_Get_address(on_heap.data(), addresses.data());
    MPI_Get_address(on_gpu.data(), &addresses[1]);
    MPI_Get_address(&on_stack, &addresses[2]);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed(3, std::array{100, 100, 1}.data(), addresses.data(), MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, comm);
    EXPECT_TRUE(same(on_heap.read(), std::vector(100, 1)));
    EXPECT_TRUE(same(on_gpu.read(), std::vector(100, 2)));
    EXPECT_EQ(on_stack, 3);
    MPI_Type_free(&type);
  }
}

// It passes only with coll_gpu_reproducible.
TEST(Alone, SumsHaveTheBitsOfALoopOverTheRanks) {
  const Reduction rounding{MPI_FLOAT, MPI_SUM, sizeof(float),
                           [](uint64_t bits, std::byte* to) {
                             const float value =
                                 std::ldexp(static_cast<float>(bits % 100'003) - 50'000,
                                            static_cast<int>(bits >> 59));
                             std::memcpy(to, &value, sizeof value);
                           },
                           reductions()[0].fold};
  for (int turn = 0; const Collective& collective : tools::collectives()) {
    for (const size_t count : {1, 3001, 600'000}) {
      if (collective.sum != Collective::Sum::none) {
        ++turn;
        Trial({.collective = &collective,
               .form = kForms[turn / 2 % 3],
               .count = Collective::is_per_rank(collective.input) ? 1 + count / 4 : count,
               .root = turn % size_of(),
               .in_place = turn % 2 == 0,
               .reduction = &rounding,
               .any_memory = turn % 4 == 1})
            .run();
      }
    }
  }
}

} // namespace
} // namespace collgpu::test
