#include "tests/mpi/harness.h"

#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>

namespace collgpu::test {
namespace {

constexpr size_t kGuardBytes = 256;
constexpr std::byte kGuard{0xA5};

int local_rank = 0;
std::optional<tools::ApplicationGpu> application_gpu;

Memory prepared(Memory memory) {
  if (memory != Memory::host) {
    gpu();
  }
  return memory;
}

/// The other ranks say only what goes wrong.
class FailurePrinter : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (result.failed()) {
      std::cerr << "rank " << rank_in() << ": " << result << std::endl;
    }
  }
};

} // namespace

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

Memory usual_memory() {
  const char* memory = std::getenv("COLLGPU_TEST_MEMORY");
  return memory != nullptr && std::strcmp(memory, "host") == 0 ? Memory::host : Memory::device;
}

tools::ApplicationGpu& gpu() {
  return application_gpu ? *application_gpu : application_gpu.emplace(local_rank);
}

void reset_gpu() {
  COLLGPU_APP_CUDA(cuDevicePrimaryCtxReset, gpu().device());
  application_gpu.reset();
}

size_t free_device_bytes() {
  size_t free = 0;
  size_t total = 0;
  gpu();
  MPI_Barrier(MPI_COMM_WORLD);
  COLLGPU_APP_CUDA(cuMemGetInfo, &free, &total);
  MPI_Barrier(MPI_COMM_WORLD);
  return free;
}

size_t counted_processes() { return gpu().name() == "an emulated GPU" ? 1 : size_of(); }

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

void in_two_threads(const std::function<void(int)>& work) {
  CUcontext context = nullptr;
  if (prepared(usual_memory()) != Memory::host) {
    COLLGPU_APP_CUDA(cuCtxGetCurrent, &context);
  }
  std::thread other([&] {
    if (context != nullptr) {
      COLLGPU_APP_CUDA(cuCtxSetCurrent, context);
    }
    work(rank_in() % 2);
  });
  work(1 - rank_in() % 2);
  other.join();
}

void await_turn() {
  MPI_Recv(nullptr, 0, MPI_INT, rank_in() == 0 ? MPI_PROC_NULL : rank_in() - 1, 0, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
}
void pass_turn() {
  MPI_Send(nullptr, 0, MPI_INT, rank_in() == size_of() - 1 ? MPI_PROC_NULL : rank_in() + 1, 0,
           MPI_COMM_WORLD);
}

GuardedBytes::GuardedBytes(const void* contents, size_t size, Place place)
    : size_(size), start_(kGuardBytes + place.offset),
      allocation_(prepared(place.memory), start_ + size + kGuardBytes) {
  std::vector<std::byte> all(start_ + size + kGuardBytes, kGuard);
  std::copy_n(static_cast<const std::byte*>(contents), size, &all[start_]);
  allocation_.write(0, all.data(), all.size());
}

void GuardedBytes::read_into(void* contents) const {
  std::vector<std::byte> all(start_ + size_ + kGuardBytes);
  allocation_.read(0, all.data(), all.size());
  std::copy_n(&all[start_], size_, static_cast<std::byte*>(contents));
  all.erase(all.begin() + static_cast<ptrdiff_t>(start_), all.end() - kGuardBytes);
  EXPECT_TRUE(same(all, std::vector(all.size(), kGuard)))
      << "bytes outside the buffer have changed";
}

uint64_t noise(uint64_t index, int rank, uint64_t seed) {
  uint64_t mixed =
      (index + 1 + (seed << 40) + (static_cast<uint64_t>(rank) << 32)) * 0xD1342543DE82EF95;
  mixed = (mixed ^ mixed >> 29) * 0xD1342543DE82EF95;
  return mixed ^ mixed >> 32;
}

uint64_t next_seed() {
  static uint64_t seed = 0;
  return ++seed;
}

void expect_sum(const Shape& shape, uint64_t seed) {
  const auto value = [&](size_t i, int rank) {
    return static_cast<float>(noise(i, rank, seed) % 4096);
  };
  expect_allreduce<float>(shape, MPI_FLOAT, MPI_SUM, value, std::plus{});
}

} // namespace collgpu::test

int main(int argc, char** argv) {
  using namespace collgpu::test;
  int threads = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threads);
  if (setting("COLLGPU_TEST_NO_PRELUDE", 0) == 0) { // Its collectives fail with a bad parameter.
    local_rank = collgpu::tools::find_local_rank();
  }
  testing::InitGoogleTest(&argc, argv);
  if (rank_in() != 0) {
    testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new FailurePrinter);
  }
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
