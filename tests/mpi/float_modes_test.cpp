// Compilers' flags make a program trap floating-point exceptions, or flush subnormals to zero.
#include "tests/mpi/trial.h"

#include <bit>
#include <cfenv>
#include <limits>

#ifdef __SSE__
#include <pmmintrin.h>
#endif

namespace collgpu::test {
namespace {

constexpr int kTraps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;

class FloatModes : public testing::Test {
protected:
  FloatModes() {
    if (usual_memory() != Memory::host) {
      gpu();
    }
    std::feclearexcept(FE_ALL_EXCEPT);
    std::fesetround(FE_UPWARD);
    feenableexcept(kTraps);
    traps_ = fegetexcept(); // Not every processor has them.
#ifdef __SSE__
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
  }
  ~FloatModes() override {
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_EQ(fegetexcept(), traps_);
    std::fesetenv(FE_DFL_ENV);
  }

private:
  int traps_;
};

TEST_F(FloatModes, EveryCollectiveRunsUnderThem) {
  const FreshComm comm;
  for (const Form form : kForms) {
    for (const Collective& collective : tools::collectives()) {
      Trial({&collective, form, comm.get(), 100}).run();
    }
  }
}

TEST_F(FloatModes, TheyChangeNoSumOnAnyPath) {
  if (size_of() == 1) {
    GTEST_SKIP() << "needs two ranks";
  }
  using Limits = std::numeric_limits<float>;
  struct Sum {
    float first;
    float second;
    float result;
  };
  constexpr std::array<Sum, 4> kSums{{{Limits::denorm_min(), 0, Limits::denorm_min()},
                                      {1.5F * Limits::min(), -Limits::min(), Limits::min() / 2},
                                      {1, 0x1p-30F, 1},
                                      {Limits::max(), Limits::max(), Limits::infinity()}}};
  const FreshComm comm;
  for (const Form form : kForms) {
    // The first of these wakes the communicator.
    for (const auto& [from, to] :
         {std::pair(usual_memory(), usual_memory()), std::pair(usual_memory(), Memory::host),
          std::pair(Memory::host, Memory::host)}) {
      if (form == Form::persistent && from == Memory::host) {
        continue; // Open MPI has that request.
      }
      for (const int count : {4, 4000}) {
        std::vector<float> mine(count);
        std::vector<uint32_t> expected(count);
        for (int i = 0; i < count; ++i) {
          const Sum& sum = kSums[i % kSums.size()];
          mine[i] = rank_in() == 0 ? sum.first : rank_in() == size_of() - 1 ? sum.second : 0;
          expected[i] = std::bit_cast<uint32_t>(sum.result);
        }
        const Buffer send(mine, {from});
        const Buffer receive(std::vector<uint32_t>(count), {to});
        const auto floats = [&](void* data) {
          return tools::BufferArguments{data, {count}, {0}, {MPI_FLOAT}};
        };
        complete(*collective_named("allreduce"),
                 {floats(send.data()), floats(receive.data()), MPI_SUM, 0, comm.get()}, form);
        EXPECT_TRUE(same(receive.read(), expected)) << "form " << static_cast<int>(form);
      }
    }
  }
}

} // namespace
} // namespace collgpu::test
