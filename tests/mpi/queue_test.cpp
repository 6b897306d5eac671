// The engine's queue by itself, for an order of launches that MPI calls would take too long to
// reach.
#include "device/queue.h"
#include "tests/mpi/harness.h"

namespace collgpu::test {
namespace {

TEST(Alone, AQueuesLaunchesKeepTheirOrderWhenItGoesBackToTheDefaultStream) {
  constexpr uint32_t kBytes = 16 * kMiB;
  constexpr uint32_t kShort = kernels::kVectorBytes;
  const Buffer first(std::vector<char>(kBytes, 1));
  const Buffer second(std::vector<char>(kBytes, 0));
  const Buffer third(std::vector<char>(kShort, 0));
  device::Gpu context(device::inspect(first.data()).context);
  context.load_kernels();
  device::Queue& queue = context.queue(0);
  const auto copy = [&](const GuardedBytes& from, uint32_t at, const GuardedBytes& to,
                        uint32_t bytes) {
    kernels::LaunchWriter writer;
    writer.begin({}, bytes, bytes, 1);
    writer.add_move(
        bytes, bytes, 1,
        std::array{device::as_address(from.data()) + at, device::as_address(to.data())});
    queue.launch(writer, true);
  };
  const auto finish = [&] {
    while (!queue.done()) {
    }
  };

  gpu().fill(third.data(), 1, 0, 200'000); // It makes the next launch a slow one.
  for (unsigned launch = 0; launch < device::Queue::kWaryLaunches; ++launch) {
    copy(first, 0, second, kShort);
    finish();
  }
  copy(first, 0, second, kBytes);
  copy(second, kBytes - kShort, third, kShort);
  finish();
  EXPECT_TRUE(same(third.read(), std::vector<char>(kShort, 1)));
}

} // namespace
} // namespace collgpu::test
