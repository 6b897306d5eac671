// The component beside the application's own use of CUDA and MPI.
#include "tests/mpi/harness.h"

#include <list>
#include <thread>

namespace collgpu::test {
namespace {

constexpr size_t kMiB = 1 << 20;

/// On the whole GPU, while no rank allocates or frees.
size_t free_device_bytes() {
  size_t free = 0;
  size_t total = 0;
  gpu();
  MPI_Barrier(MPI_COMM_WORLD);
  COLLGPU_APP_CUDA(cuMemGetInfo, &free, &total);
  MPI_Barrier(MPI_COMM_WORLD);
  return free;
}

TEST(Cuda, WorkOnTheDefaultStreamIsWaitedFor) {
  REQUIRE_GPU();
  for (const int count : {4, 100'000}) {
    const Buffer values{std::vector<uint32_t>(count)};
    gpu().fill(values.data(), count, 3, rank_in() % 2 == 0 ? 0 : 20'000);
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_TRUE(same(values.read(), std::vector<uint32_t>(count, 3 * size_of())));
  }
}

TEST(Cuda, FreedMemoryComesBackAndItsAddressMayBeUsedAgain) {
  REQUIRE_GPU();
  const auto grow = [] {
    for (size_t step = 1; step <= 4; ++step) {
      expect_sum({.count = step * kMiB / 4, .calls = 2});
      expect_sum({.count = step * kMiB / 4 - 1});
    }
  };
  grow(); // The streams that these sizes need take device memory too.
  const size_t before = free_device_bytes();
  grow();
  EXPECT_GE(free_device_bytes(), before);
}

TEST(Cuda, MoreLiveBuffersThanMappingsAreKeptFor) {
  REQUIRE_GPU();
  std::list<Buffer<int>> buffers;
  for (int i = 0; i < 270; ++i) {
    buffers.emplace_back(std::vector{i});
  }
  for (int pass = 0; pass < 2; ++pass) {
    for (const Buffer<int>& buffer : buffers) {
      MPI_Allreduce(MPI_IN_PLACE, buffer.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
  }
  for (int i = 0; const Buffer<int>& buffer : buffers) {
    EXPECT_EQ(buffer.read()[0], i++ * size_of() * size_of());
  }
}

TEST(Cuda, AThreadWithoutAContextIsLeftWithout) {
  REQUIRE_GPU();
  for (const Memory memory : {Memory::device, Memory::pool}) {
    const Buffer values(std::vector(10, 1), {memory});
    std::thread([&] {
      MPI_Allreduce(MPI_IN_PLACE, values.data(), 10, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
      CUcontext context = nullptr;
      COLLGPU_APP_CUDA(cuCtxGetCurrent, &context);
      EXPECT_EQ(context, nullptr);
    }).join();
    EXPECT_TRUE(same(values.read(), std::vector(10, size_of())));
  }
  int devices = 0;
  COLLGPU_APP_CUDA(cuDeviceGetCount, &devices);
  for (int device = 0; device < devices; ++device) {
    unsigned flags = 0;
    int active = 0;
    COLLGPU_APP_CUDA(cuDevicePrimaryCtxGetState, device, &flags, &active);
    EXPECT_EQ(active != 0, device == gpu().device());
  }
}

TEST(Cuda, CallsGoOnAfterADeviceResetAndFinalizeFollowsOne) {
  REQUIRE_GPU();
  for (const bool resets : {rank_in() == 0, rank_in() != 0, true}) {
    expect_sum({});
    expect_sum({.count = 100'000, .receive = {Memory::host}});
    if (resets) {
      reset_gpu();
    }
  }
}

TEST(Mpi, APendingSendProgressesDuringTheCall) {
  if (size_of() < 2) {
    GTEST_SKIP() << "needs two ranks";
  }
  expect_sum({});
  const int last = size_of() - 1;
  std::vector<char> message(8 * kMiB, rank_in() == 0 ? 'x' : ' ');
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank_in() == 0) {
    MPI_Isend(message.data(), 8 * kMiB, MPI_CHAR, last, 0, MPI_COMM_WORLD, &request);
  } else if (rank_in() == last) {
    MPI_Recv(message.data(), 8 * kMiB, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQ(message.back(), 'x');
  }
  expect_sum({});
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

TEST(Mpi, OverlappingAndReorderedCommunicatorsShareTheScratch) {
  const FreshComm row(rank_in() / 2);
  const FreshComm column(rank_in() % 2);
  const FreshComm reversed(0, -rank_in());
  for (const size_t count : {3, 70'000, 5}) {
    for (MPI_Comm comm : {row.get(), column.get(), MPI_COMM_SELF, reversed.get(), MPI_COMM_WORLD}) {
      expect_sum({.count = count, .comm = comm});
      expect_sum({.count = count, .send = {Memory::host}, .comm = comm});
    }
  }
}

TEST(Mpi, TwoThreadsCallOnTwoCommunicatorsAtOnce) {
  const std::array<FreshComm, 2> comms;
  in_two_threads([&](int which) {
    for (size_t call = 0; call < 20; ++call) {
      expect_sum({.count = 1 + call * 997, .comm = comms[which].get()}, call * 2 + which);
    }
  });
}

// These need a process that has done nothing else.

TEST(Alone, HostBuffersGetOpenMpisBitsAndNeverStartCuda) {
  size_t digest = 0;
  for (const int count : {1, 1000, 400'000}) {
    std::vector<float> values(count);
    for (int i = 0; i < count; ++i) {
      values[i] = 1e3F / static_cast<float>(1 + noise(i, rank_in(), 5) % 9999);
    }
    MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    digest ^= std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(values.data()), count * sizeof(float)});
  }
  if (rank_in() == 0) {
    std::cout << "digest " << digest << std::endl;
  }
  if (device::driver().present) {
    int devices = 0;
    EXPECT_THROW(COLLGPU_APP_CUDA(cuDeviceGetCount, &devices), std::runtime_error);
  }
}

TEST(Alone, ScratchIsBoundedAndOnlyForDeviceBuffers) {
  REQUIRE_GPU();
  const size_t before = free_device_bytes();
  expect_sum({.send = {Memory::host}, .receive = {Memory::host}});
  EXPECT_EQ(free_device_bytes(), before);
  std::list<FreshComm> comms(10);
  for (const FreshComm& comm : comms) {
    expect_sum({.comm = comm.get()});
  }
  expect_sum({.count = 20 * kMiB, .in_place = true});
  // The emulator counts one process, and a real GPU all that share it.
  const size_t sharers = gpu().name() == "an emulated GPU" ? 1 : size_of();
  EXPECT_LE(before - free_device_bytes(), 64 * kMiB * sharers);
}

TEST(Alone, EachCallIsRightOrFailsOnEveryRank) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::string outcomes;
  const Buffer send(std::vector(50'000, 1));
  const Buffer receive(std::vector(50'000, 0));
  for (int call = 0; call < 6; ++call) {
    const bool disagrees =
        std::getenv("COLLGPU_TEST_DISAGREE") != nullptr && call == 3 && rank_in() == 1;
    const int count = 1000 * (call + 1) + (disagrees ? 1 : 0);
    const int status =
        MPI_Allreduce(send.data(), receive.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    outcomes += status == MPI_SUCCESS ? '+' : '-';
    if (status == MPI_SUCCESS) {
      EXPECT_TRUE(same(std::vector(count, size_of()), receive.read()));
    }
  }
  std::cout << "outcomes " + outcomes + '\n' << std::flush;
}

TEST(Alone, AWaitForAMissingRankEndsAtTheTimeout) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  expect_sum({});
  const Buffer values(std::vector(1, 1));
  if (rank_in() != 0) {
    EXPECT_NE(MPI_Allreduce(MPI_IN_PLACE, values.data(), 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD),
              MPI_SUCCESS);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

} // namespace
} // namespace collgpu::test
