// What a long job, or one with many communicators, costs in memory. Each needs a process of its
// own.
#include "tests/mpi/trial.h"

#include <malloc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

namespace collgpu::test {
namespace {

struct Usage {
  int64_t heap = static_cast<int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
  int64_t resident = 0;
  int64_t device = -static_cast<int64_t>(free_device_bytes());
  int64_t descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  int64_t threads = std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  std::set<std::string> segments;
  int64_t attachments = 0;

  Usage() {
    std::ifstream("/proc/self/statm") >> resident >> resident;
    resident *= getpagesize();
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      std::string id;
      std::istringstream(line) >> id >> id >> id >> id >> id;
      if (line.find("/SYSV") != std::string::npos) {
        segments.insert(id);
        ++attachments;
      }
    }
  }
};

TEST(Alone, RequestsAndCommunicatorsLeaveNothingBehind) {
  const auto churn = [](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      const FreshComm comm;
      for (const Form form : kForms) {
        Trial({.collective = collective_named("alltoallw"),
               .form = form,
               .comm = comm.get(),
               .count = 60,
               .derived_types = true})
            .run();
        // It is staged, and Open MPI's own persistent requests leak.
        Trial({.collective = collective_named("reduce"),
               .form = std::min(form, Form::nonblocking),
               .comm = comm.get(),
               .count = 60,
               .reduction = &reductions().back()})
            .run();
      }
    }
  };
  churn(20);
  const Usage before;
  churn(200);
  const Usage after;
  EXPECT_EQ(after.segments.size(), before.segments.size());
  EXPECT_LE(after.attachments, before.attachments);
  EXPECT_EQ(after.descriptors, before.descriptors);
  EXPECT_LT(after.heap,
            before.heap + 50'000); // One request is larger than a round's share of that.
}

TEST(Alone, AThousandCommunicatorsTakeBoundedMemory) {
  const Buffer values(std::vector(1000, 1));
  std::list<FreshComm> comms(1000);
  const Usage before;
  for (const FreshComm& comm : comms) {
    MPI_Allreduce(MPI_IN_PLACE, values.data(), 1000, MPI_INT, MPI_MAX, comm.get());
  }
  expect_sum({.comm = comms.front().get()});
  const Usage after;
  const auto processes = static_cast<int64_t>(counted_processes());
  std::cout << "KiB on the host " << (after.resident - before.resident) / 1024 << ", on the GPU "
            << (after.device - before.device) / processes / 1024 << std::endl;
  // Open MPI's own memory for them is left out, and with it 4 KiB each of ours.
  EXPECT_LE(after.resident - before.resident, 60 * kMiB);
  EXPECT_LE(after.device - before.device, 64 * kMiB * processes);
  EXPECT_LE(after.segments.size(), before.segments.size() + 100);
}

TEST(Alone, ARootThatRunsAheadDoesNotFillTheMemoryOfASlowRank) {
  constexpr int kCalls = 4000;
  const FreshComm comm;
  expect_sum({.comm = comm.get()});
  std::vector<int> values(1000);
  const auto broadcast = [&](int call) {
    std::fill(values.begin(), values.end(), rank_in() == 0 ? call : -1);
    MPI_Bcast(values.data(), 1000, MPI_INT, 0, comm.get());
    ASSERT_TRUE(same(values, std::vector(1000, call)));
  };
  broadcast(0);
  const Usage before;
  // Within MPI, a rank takes in whatever is sent to it.
  for (const double end = MPI_Wtime() + 1; rank_in() == size_of() - 1 && MPI_Wtime() < end;) {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }
  for (int call = 1; call < kCalls; ++call) {
    broadcast(call);
  }
  EXPECT_LT(Usage().resident - before.resident, 8 * kMiB);
}

/// COLLGPU_TEST_TRIALS sets the number of calls.
TEST(Alone, ASoakGivesRightResultsInFlatMemory) {
  std::mt19937_64 own(rank_in());
  const auto soak = [&](uint64_t calls, uint64_t seed) {
    Dice dice(seed);
    for (uint64_t done = 0; done < calls && !HasFailure();) {
      const FreshComm whole;
      const FreshComm half(rank_in() % 2);
      for (const Form form : kForms) { // So that none is left to Open MPI.
        for (MPI_Comm comm : {whole.get(), half.get()}) {
          Trial({collective_named("allreduce"), form, comm}).run();
        }
      }
      for (const uint64_t end = std::min(calls, done + 500); done < end;) {
        Terms terms = dice.draw(dice.one_in(4) ? half.get() : whole.get(), dice.pick(kForms));
        terms.count %= dice.one_in(50) ? 100'000 : 600;
        // These may have no data on a GPU, and Open MPI's own persistent requests leak.
        if (terms.reduction->is_users || terms.any_memory || terms.count == 0 ||
            terms.collective->varies != Collective::Varies::nothing) {
          terms.form = std::min(terms.form, Form::nonblocking);
        }
        terms.shuns_managed = true; // The driver keeps tens of MiB of its pages, or does not.
        const uint64_t repeats = std::min(end - done, 1 + dice.random() % 50);
        Trial(terms).run(repeats, [&] {
          if (own() % 32 == 0) {
            std::this_thread::sleep_for(std::chrono::microseconds(own() % 1000));
          }
        });
        done += repeats;
      }
    }
  };
  const uint64_t calls = setting("COLLGPU_TEST_TRIALS", 3000);
  // A stream is made by the first call that is long enough to need it, which may be a rare one.
  for (const Form form : {Form::blocking, Form::nonblocking}) {
    for (const int host_rank : {-1, 0, size_of() - 1}) {
      for (const char* name : {"allreduce", "alltoall"}) {
        Trial({.collective = collective_named(name),
               .form = form,
               .count = 2'000'000,
               .on_host = rank_in() == host_rank})
            .run();
      }
    }
  }
  soak(std::max<uint64_t>(calls / 10, 2000), 1);
  const Usage before;
  soak(calls, 2);
  const Usage after;
  std::cout << "growth in KiB: heap " << (after.heap - before.heap) / 1024 << ", resident "
            << (after.resident - before.resident) / 1024 << ", device "
            << (after.device - before.device) / 1024 << "; threads " << after.threads << std::endl;
  EXPECT_LT(after.heap, before.heap + kMiB / 4);
  EXPECT_LT(after.resident, before.resident + 16 * kMiB);
  EXPECT_LE(after.device, before.device + int64_t{2 * kMiB});
  EXPECT_LE(after.descriptors, before.descriptors);
  EXPECT_LE(after.threads, before.threads);
  // Each form's last communicator is kept, and they may or may not share a segment.
  EXPECT_LE(after.segments.size(), before.segments.size() + kForms.size());
}

} // namespace
} // namespace collgpu::test
