// Random collectives against a plain reference. COLLGPU_TEST_SEED and COLLGPU_TEST_TRIALS set the
// series and its length.
#include "tests/mpi/trial.h"

namespace collgpu::test {
namespace {

class Property : public testing::Test, protected Dice {
protected:
  Property() : Dice(setting("COLLGPU_TEST_SEED", 1)) {}

  /// Each rank in an order and a way of its own.
  void complete(std::list<Trial>& trials) {
    std::vector<MPI_Request> requests;
    for (const Trial& trial : trials) {
      requests.push_back(trial.request);
    }
    const auto count = static_cast<int>(requests.size());
    int done = 0;
    int index = 0;
    switch (own() % 5) {
    case 0:
      MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
      break;
    case 1:
      while (done == 0) {
        MPI_Testall(count, requests.data(), &done, MPI_STATUSES_IGNORE);
      }
      break;
    case 2:
      while (index != MPI_UNDEFINED) {
        MPI_Waitany(count, requests.data(), &index, MPI_STATUS_IGNORE);
      }
      break;
    case 3:
      while (done == 0 || index != MPI_UNDEFINED) {
        MPI_Testany(count, requests.data(), &index, &done, MPI_STATUS_IGNORE);
      }
      break;
    default:
      for (index = count - 1; index >= 0; index -= done) {
        MPI_Test(&requests[index], &done, MPI_STATUS_IGNORE);
      }
    }
    for (index = 0; Trial & trial : trials) {
      trial.request = requests[index++];
      trial.check();
    }
  }

  void run_together(std::list<Trial>& trials, Form form) {
    for (Trial& trial : trials) {
      trial.call();
    }
    for (int round = 0; form == Form::persistent && round < 2; ++round) {
      std::vector<MPI_Request> requests;
      for (Trial& trial : trials) {
        trial.refill();
        requests.push_back(trial.request);
      }
      std::shuffle(requests.begin(), requests.end(), own);
      MPI_Startall(static_cast<int>(requests.size()), requests.data());
      complete(trials);
    }
    if (form != Form::persistent) {
      complete(trials);
    }
  }

  std::mt19937_64 own{random() + rank_in()};
  const uint64_t total = setting("COLLGPU_TEST_TRIALS", 240);
};

TEST_F(Property, AnyCallOnAnyCommunicator) {
  const FreshComm world;
  const FreshComm reversed(0, -rank_in());
  const FreshComm halves(rank_in() % 2);
  const FreshComm alone(rank_in());
  const std::array comms{world.get(),    world.get(),  world.get(),
                         reversed.get(), halves.get(), alone.get()};
  for (MPI_Comm comm : comms) { // So that later calls on host memory also take the engine.
    for (const Form form : {Form::blocking, Form::nonblocking}) {
      Trial({collective_named("allreduce"), form, comm}).run();
    }
  }
  for (uint64_t done = 0; done < total;) {
    const Form form = pick(kForms);
    std::list<Trial> trials;
    for (uint64_t left = 1 + random() % 5; left != 0; --left, ++done) {
      Terms terms = draw(pick(comms), form);
      // Otherwise all its buffers might be on the host, and Open MPI's faults would show.
      terms.any_memory &= form != Form::persistent || size_of(terms.comm) > 3;
      trials.emplace_back(terms);
    }
    run_together(trials, form);
  }
}

TEST_F(Property, AnyCallBetweenVotes) {
  REQUIRE_GPU();
  for (uint64_t done = 0; done < total / 3; done += 8) {
    const FreshComm comm;
    const Form form = one_in(2) ? Form::blocking : Form::nonblocking;
    pass_early_votes(comm.get(), form);
    std::list<Trial> trials;
    while (trials.size() <
           8) { // Few of these are a collective's eighth call, or long enough to vote.
      Terms terms = draw(comm.get(), form);
      // Open MPI would do the sums on a rank with host buffers, and make its own mistakes.
      terms.any_memory &= terms.collective->sum == Collective::Sum::none;
      terms.unaligned = false;
      trials.emplace_back(terms);
    }
    run_together(trials, form);
  }
}

// Several tiles and rounds, on buffers that are new and then used again.
TEST(Long, AnyCall) {
  Dice dice(setting("COLLGPU_TEST_SEED", 1));
  for (uint64_t left = setting("COLLGPU_TEST_TRIALS", 8); left != 0; --left) {
    Terms terms = dice.draw(MPI_COMM_WORLD, dice.pick(kForms));
    const uint64_t least = uint64_t{16'384} << dice.random() % 7;
    terms.count = (least + dice.random() % least) / size_of();
    // On host buffers alone, a persistent call would show Open MPI's faults.
    terms.any_memory &= terms.form != Form::persistent;
    Trial(terms).run(1 + dice.random() % 3);
  }
}

} // namespace
} // namespace collgpu::test
