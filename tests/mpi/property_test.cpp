// Random collectives against a plain reference. COLLGPU_TEST_SEED and COLLGPU_TEST_TRIALS set the
// series and its length.
#include "tests/mpi/trial.h"

namespace collgpu::test {
namespace {

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

class Property : public testing::Test {
protected:
  template <class List> auto pick(const List& list) { return list[random() % std::size(list)]; }
  bool one_in(uint64_t cases) { return random() % cases == 0; }

  Terms draw(MPI_Comm comm, Form form) {
    // Nothing, primes, and either side of a vector, a row, a slice and a tile.
    constexpr std::array<size_t, 16> kCounts{0,   1,   2,   3,   4,    5,    13,   97,
                                             127, 128, 129, 513, 1021, 4096, 8191, 16385};
    return {.collective = &tools::collectives()[random() % tools::collectives().size()],
            .form = form,
            .comm = comm,
            .count = one_in(25) ? 70'001 : pick(kCounts),
            .root = static_cast<int>(random() % size_of(comm)),
            .in_place = one_in(3),
            .reduction = &reductions()[random() % reductions().size()],
            .derived_types = one_in(3),
            .any_memory = one_in(4),
            .unaligned = one_in(3),
            .seed = random() % (1 << 20)};
  }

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

  std::mt19937_64 random{setting("COLLGPU_TEST_SEED", 1)};
  std::mt19937_64 own{random() + rank_in()};
  const uint64_t total = setting("COLLGPU_TEST_TRIALS", 240);
  static constexpr std::array kForms{Form::blocking, Form::nonblocking, Form::persistent};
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

// Calls 5, 6 and 7 of a communicator are staged if it has seen no device buffer before.
TEST_F(Property, AnyCallBetweenVotes) {
  REQUIRE_GPU();
  for (uint64_t done = 0; done < total / 3; done += 3) {
    const FreshComm comm;
    const Form form = one_in(2) ? Form::blocking : Form::nonblocking;
    for (int call = 1; call <= 4; ++call) {
      int value = 1;
      MPI_Request request = MPI_REQUEST_NULL;
      collective_named("allreduce")
          ->call({{MPI_IN_PLACE, {1}, {}, {MPI_INT}}, {&value}, MPI_SUM, 0, comm.get()}, form,
                 &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      EXPECT_EQ(value, size_of());
    }
    std::list<Trial> trials;
    for (int call = 5; call <= 7; ++call) {
      Terms terms = draw(comm.get(), form);
      terms.same_types = true;
      terms.any_memory = terms.unaligned = false;
      trials.emplace_back(terms);
    }
    run_together(trials, form);
  }
}

TEST(Long, EveryCollectiveOverManyRounds) {
  for (int turn = 0; const Collective& collective : tools::collectives()) {
    const bool per_rank =
        Collective::is_per_rank(collective.input) || Collective::is_per_rank(collective.output);
    ++turn;
    Trial trial({.collective = &collective,
                 .form = turn % 4 == 3 ? Form::nonblocking : Form::blocking,
                 .count = size_t{7'000'003} / (per_rank ? size_of() : 1),
                 .root = size_of() - 1,
                 .in_place = turn % 3 == 0,
                 .derived_types = collective.varies == Collective::Varies::types,
                 .seed = 1});
    trial.run();
  }
}

TEST(Collectives, OutputsThatAreUsedAgain) {
  for (const Collective& collective : tools::collectives()) {
    Trial trial({.collective = &collective, .count = 300'001, .root = size_of() / 2, .seed = 1});
    for (int call = 0; call < 2; ++call) {
      trial.refill();
      trial.run();
    }
  }
}

} // namespace
} // namespace collgpu::test
