// The component beside the application's own use of CUDA and MPI.
#include "tests/mpi/trial.h"

#include <filesystem>
#include <list>
#include <thread>

namespace collgpu::test {
namespace {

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

TEST(Cuda, AFreeOrAFirstKernelMayFollowANonblockingCallThatAPeerHasYetToMake) {
  REQUIRE_GPU();
  for (int round = 0; round < 2; ++round) {
    Trial trial({collective_named("allreduce"), Form::nonblocking});
    std::optional<Buffer<int>> doomed(std::vector(10, 0));
    await_turn();
    trial.call();
    doomed.reset();
    tools::ApplicationGpu(gpu().device()).fill(Buffer(std::vector(1, 0)).data(), 1, 1);
    pass_turn();
    MPI_Wait(&trial.request, MPI_STATUS_IGNORE);
    trial.check();
  }
}

TEST(Cuda, ABufferMayBeReducedPieceByPiece) {
  constexpr size_t kPiece = 200'000;
  const Buffer values(std::vector(3 * kPiece + 1, rank_in() + 1));
  for (size_t first = 1; first < 3 * kPiece; first += kPiece) {
    MPI_Allreduce(MPI_IN_PLACE, static_cast<int*>(values.data()) + first, kPiece, MPI_INT, MPI_SUM,
                  MPI_COMM_WORLD);
  }
  std::vector expected(3 * kPiece + 1, size_of() * (size_of() + 1) / 2);
  expected[0] = rank_in() + 1;
  EXPECT_TRUE(same(values.read(), expected));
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

TEST(Mpi, AVectorCollectiveLeavesSpareRoomAlone) {
  constexpr int kRoom = 300'000;
  const auto sent = [](int from) { return from % 2 == 0 ? 5 + from : kRoom / 3; };
  const std::vector rooms(size_of(), kRoom);
  std::vector<int> starts;
  std::vector expected(size_t{kRoom} * size_of(), -1);
  for (int from = 0; from < size_of(); ++from) {
    starts.push_back(from * kRoom);
    std::fill_n(&expected[starts.back()], rank_in() == 0 ? sent(from) : 0, from);
  }
  const Buffer send(std::vector(kRoom, rank_in()));
  const Buffer receive(std::vector(expected.size(), -1));
  expect_sum({});
  MPI_Gatherv(send.data(), sent(rank_in()), MPI_INT, receive.data(), rooms.data(), starts.data(),
              MPI_INT, 0, MPI_COMM_WORLD);
  EXPECT_TRUE(same(receive.read(), expected));
}

/// Even ranks send `bytes`, and odd ones a few.
void expect_spare_room_left_alone(int bytes, int room) {
  SCOPED_TRACE(testing::Message() << bytes << " bytes for " << room);
  const auto sent = [&](int from) { return from % 2 == 0 ? bytes : std::min(room, 5 + from); };
  std::vector rooms(size_of(), room);
  rooms[rank_in()] = sent(rank_in()); // Open MPI insists.
  std::vector<int> starts;
  std::vector<int8_t> expected(size_t{1} * room * size_of(), -1);
  for (int from = 0; from < size_of(); ++from) {
    starts.push_back(from * room);
    std::fill_n(&expected[starts.back()], sent(from), from);
  }
  const std::vector lengths(size_of(), sent(rank_in()));
  const Buffer send(std::vector(expected.size(), static_cast<int8_t>(rank_in())));
  const std::vector<int8_t> untouched(expected.size(), -1);
  const Buffer receive(untouched);
  const int root = size_of() - 1;
  MPI_Gatherv(send.data(), lengths[0], MPI_BYTE, receive.data(), rooms.data(), starts.data(),
              MPI_BYTE, root, MPI_COMM_WORLD);
  EXPECT_TRUE(same(receive.read(), rank_in() == root ? expected : untouched));
  receive.write(untouched);
  MPI_Alltoallv(send.data(), lengths.data(), starts.data(), MPI_BYTE, receive.data(), rooms.data(),
                starts.data(), MPI_BYTE, MPI_COMM_WORLD);
  EXPECT_TRUE(same(receive.read(), expected));
}

TEST(Mpi, SpareRoomIsLeftAloneWhereverTheLastTileEnds) {
  expect_spare_room_left_alone(40, 100);
  expect_spare_room_left_alone(400'001, 1'200'000);
  // Between nodes of two ranks, this is a tile. Its message does not tell whether more will come.
  // A unit test holds the planner to it.
  constexpr int kTile = 61'680;
  for (const int bytes : {kTile - 1, kTile, kTile + 1, 2 * kTile}) {
    expect_spare_room_left_alone(bytes, bytes);
    expect_spare_room_left_alone(bytes, 6 * kTile);
  }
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

TEST(Mpi, TwoThreadsMakeAndFreeCommunicatorsInALoop) {
  const std::array<FreshComm, 2> parents;
  in_two_threads([&](int which) {
    for (uint64_t round = 0; round < 12; ++round) {
      MPI_Comm comm = MPI_COMM_NULL;
      MPI_Comm_dup(parents[which].get(), &comm);
      Trial({.collective = collective_named("allreduce"),
             .form = kForms[round % kForms.size()],
             .comm = comm,
             .seed = round})
          .run();
      MPI_Comm_free(&comm);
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

TEST(Alone, TheFirstCallMayComeOnAFullGpu) {
  REQUIRE_GPU();
  Trial sum({collective_named("allreduce")});
  Trial transpose({.collective = collective_named("alltoallw"), .derived_types = true});
  std::list<tools::Allocation> ballast;
  MPI_Barrier(MPI_COMM_WORLD);
  for (size_t bytes = size_t{1} << 36; bytes >= 1024 && rank_in() == 0; bytes /= 2) {
    try {
      for (;;) {
        ballast.emplace_back(Memory::device, bytes);
      }
    } catch (const std::runtime_error&) {
    }
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_TRUE(sum.call_and_wait());
  EXPECT_TRUE(transpose.call_and_wait());
  ballast.clear();
  MPI_Barrier(MPI_COMM_WORLD);
  sum.check();
  transpose.check();
}

/// The children make collective calls within MPI_Init.
TEST(Alone, SpawnedProcessesJoinIn) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  const bool is_child = other != MPI_COMM_NULL;
  if (!is_child) {
    std::string filter = "--gtest_filter=Alone.Spawned*";
    std::array<char*, 2> arguments{filter.data(), nullptr};
    MPI_Comm_spawn(std::filesystem::read_symlink("/proc/self/exe").c_str(), arguments.data(), 2,
                   MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
  }
  MPI_Comm merged = MPI_COMM_NULL;
  MPI_Intercomm_merge(other, is_child ? 1 : 0, &merged);
  expect_sum({.comm = merged}, 1);
  MPI_Comm_free(&merged);
  MPI_Comm_disconnect(&other);
}

#if OMPI_MAJOR_VERSION >= 5
TEST(Alone, ACommunicatorMayComeFromASession) {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  expect_sum({.comm = comm});
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  MPI_Session_finalize(&session);
}
#endif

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
  EXPECT_LE(before - free_device_bytes(), 64 * kMiB * counted_processes());
}

} // namespace
} // namespace collgpu::test
