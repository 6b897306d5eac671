// A call comes after the work that was on the default stream before it, and waits for no other.
#include "device/queue.h"
#include "tests/mpi/trial.h"

namespace collgpu::test {
namespace {

constexpr int kCount = 5;
constexpr uint32_t kInput = 3;

tools::BufferArguments blocks_at(void* data, const Collective& collective) {
  const int unit = collective.varies == Collective::Varies::types ? sizeof(uint32_t) : 1;
  tools::BufferArguments blocks{data};
  for (int rank = 0; rank < size_of(); ++rank) {
    blocks.counts.push_back(kCount);
    blocks.displacements.push_back(rank * kCount * unit);
    blocks.types.push_back(MPI_UINT32_T);
  }
  return blocks;
}

TEST(DefaultStream, EarlierWritesToInputsAndOutputsLandFirstInEveryCollective) {
  REQUIRE_GPU();
  const int me = rank_in();
  const std::vector<uint32_t> zeros(size_t{kCount} * size_of());
  const Buffer input(zeros);
  const Buffer output(zeros);
  for (const Collective& collective : tools::collectives()) {
    const bool broadcasts = collective.output == Collective::Blocks::one_off_root && me == 0;
    const auto [first, end] = collective.sources(me, 0, size_of(), 0);
    const size_t results =
        first == end ? 0 : kCount * Collective::count(collective.output, me, size_of(), 0);
    for (const Form form : {Form::blocking, Form::nonblocking, Form::persistent}) {
      for (const int late : {0, size_of() - 1}) {
        input.write(zeros);
        gpu().fill(input.data(), zeros.size(), kInput, me == late ? 1000 : 0);
        gpu().fill(output.data(), zeros.size(), 99);
        complete(collective,
                 {blocks_at(input.data(), collective),
                  blocks_at((broadcasts ? input : output).data(), collective), MPI_SUM},
                 form);
        std::vector<uint32_t> got = output.read();
        got.resize(results);
        EXPECT_TRUE(same(got, std::vector(results, kInput * (end - first))))
            << collective.name << ", form " << static_cast<int>(form);
      }
    }
  }
}

TEST(DefaultStream, EarlierWorkIsSeenWhenOneBufferIsOnTheHost) {
  REQUIRE_GPU();
  const std::vector<uint32_t> zeros(kCount);
  for (const auto& [from, to] :
       {std::pair(Memory::device, Memory::host), {Memory::pinned, Memory::device}}) {
    for (int call = 0; call < 3; ++call) {
      const Buffer input(zeros, {from});
      const Buffer output(zeros, {to});
      gpu().fill(input.data(), kCount, kInput, 2000);
      MPI_Allreduce(input.data(), output.data(), kCount, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
      EXPECT_TRUE(same(output.read(), std::vector<uint32_t>(kCount, kInput * size_of())));
    }
  }
}

TEST(Alone, ARequestDoesNotWaitForLaterWorkOnTheDefaultStream) {
  const Buffer values(std::vector(kCount, 1));
  const Buffer other(std::vector(kCount, 0));
  for (const uint32_t delay : {0, 0, 0, 0, 0, 2'000'000}) { // The first calls may wait, to set up.
    values.write(std::vector(kCount, 1));
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), kCount, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    gpu().fill(other.data(), kCount, 0, delay);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TRUE(delay == 0 || !device::stream_idle(CU_STREAM_LEGACY));
    EXPECT_TRUE(same(values.read(), std::vector(kCount, size_of())));
  }
}

} // namespace
} // namespace collgpu::test
