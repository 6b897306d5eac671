// What the MPI tests share. They are ordinary MPI programs, which run alike on a real GPU, on the
// emulated one and, with COLLGPU_TEST_MEMORY=host, on none.
#pragma once

#include "tools/application.h"

#include <gtest/gtest.h>
#include <mpi.h>

#include <functional>
#include <vector>

namespace collgpu::test {

using tools::Memory;

int rank_in(MPI_Comm comm = MPI_COMM_WORLD);
int size_of(MPI_Comm comm = MPI_COMM_WORLD);

/// Device memory, unless the tests are to run on the host.
Memory usual_memory();
/// Initialises CUDA on first use.
tools::ApplicationGpu& gpu();
void reset_gpu();
/// Collective: on the whole GPU, while no rank allocates or frees.
size_t free_device_bytes();
/// Whose memory that counts: one on the emulated GPU, and all on a real one.
size_t counted_processes();

constexpr size_t kMiB = 1 << 20;
/// The number in an environment variable.
uint64_t setting(const char* name, uint64_t otherwise);

/// Runs `work(0)` and `work(1)` at once. Which of them gets the main thread differs between ranks.
void in_two_threads(const std::function<void(int)>& work);

#define REQUIRE_GPU()                                                                              \
  if (usual_memory() == Memory::host) {                                                            \
    GTEST_SKIP() << "needs a GPU, real or emulated";                                               \
  }

struct Place {
  Memory memory = usual_memory();
  size_t offset = 0;
};

/// Bytes with guards on both sides, which are checked when the bytes are read.
class GuardedBytes {
public:
  GuardedBytes(const void* contents, size_t size, Place place);

  [[nodiscard]] void* data() const { return allocation_.data() + start_; }

protected:
  void read_into(void* contents) const;
  void write_from(const void* contents) const { allocation_.write(start_, contents, size_); }
  size_t size_;

private:
  size_t start_;
  tools::Allocation allocation_;
};

template <class T> class Buffer : public GuardedBytes {
public:
  explicit Buffer(const std::vector<T>& values, Place place = {})
      : GuardedBytes(values.data(), values.size() * sizeof(T), place) {}

  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(size_ / sizeof(T));
    read_into(values.data());
    return values;
  }
  void write(const std::vector<T>& values) const { write_from(values.data()); }
};

/// Each rank goes on only once the one before it has called `pass_turn`.
void await_turn();
void pass_turn();

/// The same on every rank for the same arguments.
uint64_t noise(uint64_t index, int rank, uint64_t seed);
/// A different one for every call, and the same on all ranks.
uint64_t next_seed();

template <class T>
testing::AssertionResult same(const std::vector<T>& got, const std::vector<T>& expected) {
  const auto [mine, theirs] = std::mismatch(got.begin(), got.end(), expected.begin());
  if (mine == got.end()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "element " << mine - got.begin() << " of " << got.size() << " is "
         << testing::PrintToString(*mine) << ", not " << testing::PrintToString(*theirs);
}

struct Shape {
  size_t count = 1000;
  Place send = {};
  Place receive = {};
  bool in_place = false;
  MPI_Comm comm = MPI_COMM_WORLD;
  int calls = 1; ///< On the same buffers.
};

/// Reduces `value(index, rank)` and compares that with `fold` over the ranks.
template <class T, class Value, class Fold>
void expect_allreduce(const Shape& shape, MPI_Datatype type, MPI_Op op, Value value, Fold fold) {
  const int me = rank_in(shape.comm);
  const int ranks = size_of(shape.comm);
  std::vector<T> mine(shape.count);
  std::vector<T> expected(shape.count);
  for (size_t i = 0; i < shape.count; ++i) {
    mine[i] = value(i, me);
    expected[i] = value(i, 0);
    for (int rank = 1; rank < ranks; ++rank) {
      expected[i] = fold(expected[i], value(i, rank));
    }
  }
  const Buffer<T> send(mine, shape.send);
  const Buffer<T> receive(mine, shape.receive);
  for (int call = 0; call < shape.calls; ++call) {
    receive.write(shape.in_place ? mine : std::vector<T>(mine.rbegin(), mine.rend()));
    EXPECT_EQ(MPI_Allreduce(shape.in_place ? MPI_IN_PLACE : send.data(), receive.data(),
                            static_cast<int>(shape.count), type, op, shape.comm),
              MPI_SUCCESS);
    EXPECT_TRUE(same(receive.read(), expected)) << (shape.in_place ? "in place" : "");
  }
  EXPECT_TRUE(same(send.read(), mine)) << "the input has changed";
}

/// Floats that are whole numbers, so the sum is exact in any order.
void expect_sum(const Shape& shape, uint64_t seed = next_seed());

/// A copy of MPI_COMM_WORLD, or a part of it, that has made no call yet.
class FreshComm {
public:
  explicit FreshComm(int colour = 0, int key = 0) {
    MPI_Comm_split(MPI_COMM_WORLD, colour, key, &comm_);
  }
  [[nodiscard]] MPI_Comm returning_errors() const {
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    return comm_;
  }
  ~FreshComm() { MPI_Comm_free(&comm_); }
  FreshComm(const FreshComm&) = delete;
  FreshComm& operator=(const FreshComm&) = delete;

  [[nodiscard]] MPI_Comm get() const { return comm_; }

private:
  MPI_Comm comm_ = MPI_COMM_NULL;
};

} // namespace collgpu::test
