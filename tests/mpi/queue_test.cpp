// The engine's queue by itself, for what MPI calls would reach only late or by chance.
#include "device/queue.h"
#include "tests/mpi/harness.h"

namespace collgpu::test {
namespace {

using kernels::Gate;
constexpr uint32_t kShort = kernels::kVectorBytes;

class Copier {
public:
  explicit Copier(const GuardedBytes& in_context)
      : context_(device::inspect(in_context.data()).context), queue(context_.queue(0)) {
    context_.load_kernels();
  }

  void copy(const GuardedBytes& from, uint32_t at, const GuardedBytes& to, uint32_t bytes,
            bool has_gate = false) {
    kernels::LaunchWriter writer;
    writer.begin({}, bytes, bytes, 1);
    has_gate ? writer.add_gate() : queue.follow_default_stream(true);
    writer.add_move(
        bytes, bytes, 1,
        std::array{device::as_address(from.data()) + at, device::as_address(to.data())});
    queue.launch(writer);
  }
  void finish() {
    while (!queue.done()) {
    }
  }

private:
  device::Gpu context_;

public:
  device::Queue& queue;
};

TEST(Alone, AQueuesLaunchesKeepTheirOrderWhenItGoesBackToTheDefaultStream) {
  constexpr uint32_t kBytes = 16 * kMiB;
  const Buffer first(std::vector<char>(kBytes, 1));
  const Buffer second(std::vector<char>(kBytes, 0));
  const Buffer third(std::vector<char>(kShort, 0));
  Copier copier(first);

  gpu().fill(third.data(), 1, 0, 200'000); // It makes the next launch a slow one.
  for (unsigned launch = 0; launch < device::Queue::kWaryLaunches; ++launch) {
    copier.copy(first, 0, second, kShort);
    copier.finish();
  }
  copier.copy(first, 0, second, kBytes);
  copier.copy(second, kBytes - kShort, third, kShort);
  copier.finish();
  EXPECT_TRUE(same(third.read(), std::vector<char>(kShort, 1)));
}

TEST(Alone, AQueuesKernelEndsByItselfAndMovesNothingUnlessItsGateIsOpen) {
  const Buffer ones(std::vector<char>(kShort, 1));
  Copier copier(ones);
  for (const Gate gate : {Gate::closed, Gate::open, Gate::barred, Gate::open}) {
    const Buffer target(std::vector<char>(kShort, 0));
    copier.queue.set_gate(Gate::closed);
    copier.queue.set_gate(gate);
    copier.copy(ones, 0, target, kShort, true);
    copier.finish();
    EXPECT_EQ(copier.queue.has_passed_gate(), gate == Gate::open);
    EXPECT_TRUE(same(target.read(), std::vector<char>(kShort, gate == Gate::open ? 1 : 0)));
  }
}

} // namespace
} // namespace collgpu::test
