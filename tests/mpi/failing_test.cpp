// Programs that go on after an MPI error. The system tests make things fail around them, and read
// the outcomes that they print: + for a call that was right, and - for an error.
#include "tests/mpi/trial.h"

#include <csignal>
#include <thread>

namespace collgpu::test {
namespace {

void print_outcomes(const std::string& outcomes) {
  std::cout << "outcomes " + outcomes + '\n' << std::flush;
}

char outcome_of(Trial& trial, bool succeeded) {
  if (succeeded) {
    trial.check();
  }
  return succeeded ? '+' : '-';
}

char outcome_of(const Terms& terms) {
  Trial trial(terms);
  return outcome_of(trial, trial.call_and_wait());
}

TEST(Alone, EachCallIsRightOrFailsOnEveryRank) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::string outcomes;
  const Buffer send(std::vector(50'000, 1));
  const Buffer receive(std::vector(50'000, 0));
  for (int call = 0; call < 6; ++call) {
    const int count = 1000 * (call + 1);
    const int status =
        MPI_Allreduce(send.data(), receive.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    outcomes += status == MPI_SUCCESS ? '+' : '-';
    if (status == MPI_SUCCESS) {
      EXPECT_TRUE(same(std::vector(count, size_of()), receive.read()));
    }
  }
  print_outcomes(outcomes);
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

TEST(Alone, ANonblockingCallThatFailsDoesSoOnEveryRank) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const Buffer values(std::vector(1000, 1));
  std::string outcomes;
  for (int call = 0; call < 6; ++call) {
    MPI_Request request = MPI_REQUEST_NULL;
    gpu().fill(values.data(), 1000, 1, 5000);
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), 1000, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    const bool succeeded = MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS;
    outcomes += succeeded ? '+' : '-';
    EXPECT_TRUE(!succeeded || same(values.read(), std::vector(1000, size_of())));
  }
  tools::ApplicationGpu::synchronise();
  print_outcomes(outcomes);
}

TEST(Alone, ABlockThatIsLongerThanItsPlaceIsAnError) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const std::vector counts(size_of(), 10);
  std::vector<int> starts(size_of());
  std::generate(starts.begin(), starts.end(), [at = -10]() mutable { return at += 10; });
  const auto too_many = static_cast<int>(setting("COLLGPU_TEST_COUNT", 1000));
  const Buffer send(std::vector(too_many, 1));
  const Buffer receive(std::vector(10 * counts.size(), 0));
  const auto gather = [&](int count) {
    return MPI_Gatherv(send.data(), rank_in() == size_of() - 1 ? count : 10, MPI_INT,
                       receive.data(), counts.data(), starts.data(), MPI_INT, 0, MPI_COMM_WORLD);
  };
  std::vector expected(10 * counts.size(), rank_in() == 0 ? 1 : 0);
  expected.back() = 0;
  EXPECT_EQ(gather(9), MPI_SUCCESS);
  EXPECT_TRUE(same(receive.read(), expected));
  const bool has_failed = gather(too_many) != MPI_SUCCESS;
  EXPECT_TRUE(has_failed || rank_in() != 0);
  print_outcomes(has_failed ? "-" : "+");
  EXPECT_TRUE(same(receive.read(), expected));
}

TEST(Alone, EveryKindOfCallIsRightOrAnError) {
  const Collective* allreduce = collective_named("allreduce");
  std::string outcomes;
  for (const Form form : kForms) {
    const FreshComm fresh;
    MPI_Comm comm = fresh.returning_errors();
    outcomes += outcome_of({allreduce, form, comm});
    Trial repeated({allreduce, Form::blocking, comm, 70'001});
    for (int call = 0; call < 2; ++call) {
      outcomes += outcome_of(repeated, repeated.call_and_wait());
    }
    outcomes += outcome_of({.collective = collective_named("alltoallw"),
                            .form = form,
                            .comm = comm,
                            .derived_types = true});
    outcomes += outcome_of(
        {.collective = collective_named("scan"),
         .form = form,
         .comm = comm,
         .reduction = &*std::find_if(reductions().begin(), reductions().end(),
                                     [](auto& row) { return row.type == MPI_DOUBLE_INT; }),
         .on_host = rank_in() == size_of() - 1});

    Trial behind_a_kernel({allreduce, form, comm});
    const Buffer other(std::vector(1, 0));
    gpu().fill(other.data(), 1, 0, 3000);
    outcomes += outcome_of(behind_a_kernel, behind_a_kernel.call_and_wait());
  }
  {
    const FreshComm fresh;
    MPI_Comm comm = fresh.returning_errors();
    const Buffer pooled(std::vector(1, 1), {Memory::pool});
    int status = MPI_SUCCESS;
    std::thread([&] { // It has no context. The calls are enough for every counter to start again.
      for (int call = 0; call < 300; ++call) {
        status |= MPI_Allreduce(MPI_IN_PLACE, pooled.data(), 1, MPI_INT, MPI_MAX, comm);
      }
    })
        .join();
    EXPECT_TRUE(status != MPI_SUCCESS || pooled.read()[0] == 1);
    outcomes += status == MPI_SUCCESS ? '+' : '-';
  }
  print_outcomes(outcomes);
}

TEST(Alone, EveryFormOfAStagedCallIsRightOrAnError) {
  std::string outcomes;
  for (const Form form : kForms) {
    const FreshComm fresh;
    MPI_Comm comm = fresh.returning_errors();
    for (const char* name : {"allreduce", "reduce"}) {
      outcomes += outcome_of({.collective = collective_named(name),
                              .form = form,
                              .comm = comm,
                              .reduction = &reductions().back(),
                              .on_host = rank_in() == size_of() - 1});
    }
  }
  print_outcomes(outcomes);
}

TEST(Alone, RanksThatDisagreeGetAnErrorAndWriteNothingOutside) {
  struct Call {
    int count = 1000;
    MPI_Datatype type = MPI_INT;
    MPI_Op op = MPI_SUM;
  };
  // COLLGPU_TEST_ODD_RANKS has a bit for each rank that makes the odd call.
  const bool is_odd = (setting("COLLGPU_TEST_ODD_RANKS", 2) >> rank_in() & 1) != 0;
  std::string outcomes;
  for (const Call odd :
       {Call{.count = 1001}, Call{.count = 7}, Call{.type = MPI_FLOAT}, Call{.op = MPI_MAX}}) {
    const FreshComm fresh;
    MPI_Comm comm = fresh.returning_errors();
    expect_sum({.comm = comm});
    MPI_Barrier(MPI_COMM_WORLD);
    const Call call = is_odd ? odd : Call{};
    const Buffer values(std::vector(call.count, 1));
    const int status =
        MPI_Allreduce(MPI_IN_PLACE, values.data(), call.count, call.type, call.op, comm);
    outcomes += status == MPI_SUCCESS ? '+' : '-';
    EXPECT_EQ(outcome_of({collective_named("allreduce"), Form::blocking, comm}), '-');
    EXPECT_EQ(values.read().size(), call.count); // Reading checks the guards.
  }
  print_outcomes(outcomes);
}

/// With COLLGPU_TEST_VICTIM, that rank dies in the midst of the calls.
TEST(Alone, CallsGoOnUntilOneFails) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  Trial trial({collective_named("allreduce"), kForms.at(setting("COLLGPU_TEST_FORM", 0)),
               MPI_COMM_WORLD, 50'000});
  trial.run();
  MPI_Barrier(MPI_COMM_WORLD);
  std::cout << "running\n" << std::flush;
  if (setting("COLLGPU_TEST_VICTIM", size_of()) == static_cast<uint64_t>(rank_in())) {
    std::thread([] {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      (void)std::raise(SIGKILL);
    }).detach();
  }
  while (trial.call_and_wait()) {
    trial.check();
  }
  // This returns only if no kernel is left spinning. MPI_Finalize would wait for the lost.
  COLLGPU_APP_CUDA(cuCtxSynchronize);
  print_outcomes(HasFailure() ? "" : "-");
  std::_Exit(0);
}

/// Ranks 1 and 2 are late for the first call and a later one, and rank 2 spends that time in MPI.
TEST(Alone, LateRanksAreWaitedFor) {
  const auto lateness = std::chrono::seconds(setting("COLLGPU_TEST_SECONDS", 3));
  const FreshComm comm;
  for (const Form form : {Form::nonblocking, Form::blocking, Form::blocking}) {
    Trial trial({collective_named("allreduce"), form, comm.get(), 300'000});
    if (rank_in() == 1) {
      std::this_thread::sleep_for(lateness);
      MPI_Send(nullptr, 0, MPI_INT, 2, 0, MPI_COMM_WORLD);
    } else if (rank_in() == 2) {
      MPI_Recv(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    trial.run();
  }
}

} // namespace
} // namespace collgpu::test
