// Nonblocking and persistent calls beside the application's other doings.
#include "tests/mpi/trial.h"

#include <thread>

namespace collgpu::test {
namespace {

Terms sum_on(MPI_Comm comm, Form form = Form::nonblocking) {
  return {collective_named("allreduce"), form, comm};
}

void finish(Trial& trial) {
  EXPECT_EQ(MPI_Wait(&trial.request, MPI_STATUS_IGNORE), MPI_SUCCESS);
  trial.check();
}

TEST(Requests, NoCallWaitsForAnotherRankNotEvenTheFirst) {
  const FreshComm comm;
  for (int round = 0; round < 2; ++round) {
    std::list<Trial> trials;
    await_turn();
    for (const Collective& collective : tools::collectives()) {
      trials.emplace_back(Terms{&collective, Form::nonblocking, comm.get()}).call();
    }
    int done = 0;
    MPI_Test(&trials.back().request, &done, MPI_STATUS_IGNORE);
    if (usual_memory() !=
        Memory::host) { // These wait for all kernels, so none may wait for a peer.
      const Buffer freed(std::vector(10, 0));
      gpu().fill(freed.data(), 10, 1);
      tools::ApplicationGpu::synchronise();
    }
    pass_turn();
    std::for_each(trials.rbegin(), trials.rend(), finish);
  }
}

TEST(Requests, ManyAreInFlightBesideBarriersMessagesAndBlockingCalls) {
  const std::array<FreshComm, 3> comms;
  std::list<Trial> trials;
  std::vector<MPI_Request> others;
  std::vector<int> received(100, -1);
  const int me = rank_in();
  for (int call = 0; call < 100; ++call) {
    MPI_Comm comm = comms[call % comms.size()].get();
    trials.emplace_back(sum_on(comm)).call();
    MPI_Ibarrier(comm, &others.emplace_back());
    MPI_Irecv(&received[call], 1, MPI_INT, (me + 1) % size_of(), call, comm,
              &others.emplace_back());
    MPI_Isend(&me, 1, MPI_INT, (me + size_of() - 1) % size_of(), call, comm,
              &others.emplace_back());
    if (call % 40 == 7) {
      expect_sum({.comm = comm});
    }
  }
  for (Trial& trial : trials) {
    others.push_back(std::exchange(trial.request, MPI_REQUEST_NULL));
  }
  MPI_Waitall(static_cast<int>(others.size()), others.data(), MPI_STATUSES_IGNORE);
  std::for_each(trials.begin(), trials.end(), std::mem_fn(&Trial::check));
  EXPECT_TRUE(same(received, std::vector(100, (me + 1) % size_of())));
}

TEST(Requests, ACallGoesOnWhileARankStaysOutsideMpi) {
  REQUIRE_GPU();
  const FreshComm comm;
  Trial(sum_on(comm.get())).run();
  const Buffer values(std::vector(100'000, 1));
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), 100'000, MPI_INT, MPI_SUM, comm.get(), &request);
  // No program may look at the buffer yet, but that is how to see it without calling MPI.
  while (rank_in() == 0 && values.read() != std::vector(100'000, size_of())) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  EXPECT_TRUE(same(values.read(), std::vector(100'000, size_of())));
}

TEST(Requests, WorkOnTheDefaultStreamIsSeen) {
  REQUIRE_GPU();
  const FreshComm dormant;
  pass_early_votes(dormant.get(), Form::nonblocking);
  for (MPI_Comm comm : {MPI_COMM_WORLD, dormant.get()}) {
    for (const Form form : {Form::nonblocking, Form::persistent}) {
      const Buffer values{std::vector<uint32_t>(1000)};
      gpu().fill(values.data(), 1000, 3, rank_in() % 2 == 0 ? 0 : 30'000);
      complete(*collective_named("allreduce"),
               {{MPI_IN_PLACE, {1000}, {}, {MPI_UINT32_T}}, {values.data()}, MPI_SUM, 0, comm},
               form);
      EXPECT_TRUE(same(values.read(), std::vector<uint32_t>(1000, 3 * size_of())));
    }
  }
}

TEST(Requests, ACommunicatorMayBeCopiedAndFreedWhileItsCallsRun) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  for (int generation = 0; generation < 3; ++generation) {
    Trial trial(sum_on(comm));
    trial.call();
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request copying = MPI_REQUEST_NULL;
    MPI_Comm_idup(comm, &copy, &copying);
    MPI_Wait(&copying, MPI_STATUS_IGNORE);
    Trial last(sum_on(comm));
    last.call();
    MPI_Comm_free(&comm);
    comm = copy;
    finish(last);
    finish(trial);
  }
  MPI_Comm_free(&comm);
}

void start_in_different_orders(std::list<Trial>& trials, Trial& common) {
  Trial& early = rank_in() % 2 == 0 ? trials.front() : trials.back();
  Trial& late = rank_in() % 2 == 0 ? trials.back() : trials.front();
  for (int round = 0; round < 3; ++round) {
    std::for_each(trials.begin(), trials.end(), std::mem_fn(&Trial::refill));
    MPI_Start(&early.request);
    MPI_Start(&common.request);
    finish(common);
    MPI_Start(&late.request);
    finish(late);
    finish(early);
  }
}

// Between nodes, the first few short ones have side tracks and the others take turns.
TEST(Requests, APersistentOneCompletesThoughSomeRanksHaveStartedAnotherFirst) {
  for (const auto& [requests, count] : {std::pair(3, 1000), {7, 1000}, {3, 70'000}}) {
    const FreshComm comm;
    std::list<Trial> trials;
    for (int made = 0; made < requests; ++made) {
      Terms terms = sum_on(comm.get(), Form::persistent);
      terms.count = count;
      trials.emplace_back(terms).call();
    }
    start_in_different_orders(trials, *std::prev(trials.end(), 2));
  }
}

TEST(Requests, PersistentOnesMayBeMadeWhileSomeRanksHaveStartedOrFreedOthers) {
  const FreshComm comm;
  std::list<Trial> trials;
  trials.emplace_back(sum_on(comm.get(), Form::persistent)).call();
  for (int round = 0; round < 6; ++round) {
    Trial& old = trials.back();
    const bool is_early = (rank_in() + round) % 2 == 0;
    old.refill();
    if (is_early) {
      MPI_Start(&old.request);
    }
    Trial& young = trials.emplace_back(sum_on(comm.get(), Form::persistent));
    young.call();
    MPI_Start(&young.request);
    finish(young);
    if (!is_early) {
      MPI_Start(&old.request);
    }
    finish(old);
    if (is_early) {
      trials.erase(trials.begin(), std::prev(trials.end()));
    }
  }
}

TEST(Requests, TwoThreadsEachHaveCallsInFlight) {
  const std::array<FreshComm, 2> comms;
  const auto work = [&](int which) {
    for (uint64_t call = 0; call < 32; ++call) {
      Trial({.collective = &tools::collectives()[call % tools::collectives().size()],
             .form = kForms[(call + which) % 3],
             .comm = comms[which].get(),
             .seed = call})
          .run();
    }
  };
  in_two_threads(work);
}

} // namespace
} // namespace collgpu::test
