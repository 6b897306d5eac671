#include "engine/set_up.h"

#include "base/float_modes.h"
#include "device/range.h"

#include <algorithm>

namespace collgpu::engine {
namespace {

struct Introduction {
  uint64_t node_key;
  uint64_t settings;
  uint64_t tuning;
};

struct Contact {
  Network::Card card;
  Part::Place control; ///< From the first rank of each node.
  int host_scratch_id;
  int presence_id;
  float lane_rate; ///< Zero if there is no RDMA.
  float node_rate;
  bool has_switch;
};

/// The settings that shape plans.
uint64_t fingerprint(const Settings& settings, hier::Forced algorithm) {
  std::string text = algorithm.text();
  for (const int value : {settings.separate_gpus ? 1 : 0, algorithm.rank_order ? 1 : 0,
                          settings.most_blocks, static_cast<int>(settings.p2p_distance)}) {
    text += ' ' + std::to_string(value);
  }
  return std::hash<std::string>{}(text);
}

void require_same(const Introduction& first, const Introduction& mine, int rank) {
  const std::string who = "ranks 0 and " + std::to_string(rank);
  if (mine.settings != first.settings) {
    throw std::runtime_error(
        who + " differ in coll_gpu_algorithm, coll_gpu_reproducible, coll_gpu_separate_gpus, "
              "coll_gpu_max_blocks or coll_gpu_p2p_distance");
  }
  if (mine.tuning != first.tuning) {
    throw std::runtime_error(who + " see different contents in coll_gpu_tuning_file");
  }
}

/// Starts UCX on the NICs of the rank's GPU.
void describe_network(Process& process, const device::Gpu* gpu, Contact& contact) {
  std::optional<device::ContextScope> scope;
  if (gpu != nullptr) {
    scope.emplace(gpu->context());
  }
  contact.card.address_bytes = static_cast<uint32_t>(process.worker(gpu).address().size());
  const hier::Topology& topology = process.topology();
  const std::optional<int> index =
      gpu != nullptr ? topology.find_gpu(gpu->bus_id().data()) : std::nullopt;
  const double any_nic = topology.nics.empty() ? 0 : topology.nics[0].rate;
  contact.lane_rate = static_cast<float>(index ? topology.network_rate(*index) : any_nic);
  contact.has_switch = topology.has_switch();
  contact.node_rate = static_cast<float>(std::max(topology.network_rate(), any_nic));
}

/// Runs `step`, which gives this rank's share of an allgather, and learns whether it failed
/// anywhere.
template <class Step> auto gather_unless_failed(Process& process, Bootstrap& bootstrap, Step step) {
  using Value = decltype(step());
  struct Answer {
    Value value;
    bool failed;
  } mine{};
  const std::string cause = failure_of([&] { mine.value = step(); });
  mine.failed = !cause.empty();

  std::optional<std::vector<Value>> values(std::in_place);
  for (const Answer& answer : bootstrap.allgather(mine)) {
    if (answer.failed) {
      if (static_cast<int>(values->size()) == bootstrap.rank()) {
        process.notice("staging-only", cause);
      }
      values.reset();
      break;
    }
    values->push_back(answer.value);
  }
  return values;
}

/// Every round needs all the ranks, so one that stays outside MPI for long uses up only one.
bool prove_network(Process& process, Bootstrap& bootstrap, Network& network, const Waiter& waiter) {
  constexpr int kRounds = 30;
  const auto start = [&] {
    network.start_proof();
    return char{};
  };
  std::optional<std::vector<char>> waiting = gather_unless_failed(process, bootstrap, start);
  for (int round = 1; waiting; ++round) {
    waiting = gather_unless_failed(process, bootstrap, [&] {
      const std::optional<int> peer = network.await_proof(waiter);
      if (peer && round == kRounds) {
        throw std::runtime_error("no UCX message got through to or from rank " +
                                 std::to_string(*peer));
      }
      return static_cast<char>(peer.has_value());
    });
    if (waiting && std::count(waiting->begin(), waiting->end(), 1) == 0) {
      return true;
    }
  }
  return false;
}

/// Of the slowest network that any rank has.
hier::Machine common_machine(const std::vector<Contact>& contacts) {
  const base::StandardFloatModes modes; // All ranks must get the same figures.
  Contact slowest = contacts.front();
  for (const Contact& contact : contacts) {
    slowest.lane_rate = std::min(slowest.lane_rate, contact.lane_rate);
    slowest.has_switch &= contact.has_switch;
    slowest.node_rate = std::min(slowest.node_rate, contact.node_rate);
  }
  return hier::Machine::with(slowest.lane_rate, slowest.node_rate, slowest.has_switch);
}

} // namespace

std::optional<Connections> set_up(Process& process, Bootstrap& bootstrap, hier::Forced algorithm,
                                  const device::Pointer& buffer, const Waiter& waiter) {
  const device::Range range("set up");
  const Settings& settings = process.environment().settings;
  const Introduction mine{node_key(), fingerprint(settings, algorithm),
                          std::hash<std::string>{}(settings.tuning.text())};
  const std::vector<Introduction> introductions = bootstrap.allgather(mine);
  std::vector<uint64_t> node_keys(introductions.size());
  std::transform(introductions.begin(), introductions.end(), node_keys.begin(),
                 [](const Introduction& introduction) { return introduction.node_key; });

  Connections made;
  made.rank = bootstrap.rank();
  made.algorithm = algorithm;
  made.hierarchy = std::make_unique<hier::Hierarchy>(node_keys);
  const hier::Hierarchy& hierarchy = *made.hierarchy;
  const int node = hierarchy.node_of(made.rank);
  const int me = hierarchy.local_rank_of(made.rank);
  const size_t control_bytes = ControlBlock::bytes_for(hierarchy.node_size(node));
  const bool spans_nodes = hierarchy.nodes() > 1;

  std::optional<Part> control;
  TagSpaces::Space tag_space;
  const auto contacts = gather_unless_failed(process, bootstrap, [&] {
    require_same(introductions[0], mine, made.rank);
    Contact contact{};
    const Lease<Workspace> workspace = process.lease_workspace();
    contact.host_scratch_id = workspace->scratch().id();
    contact.presence_id = process.presence_id();
    const std::shared_ptr<device::Gpu> gpu = process.gpus().find(buffer);
    if (gpu) {
      [[maybe_unused]] const device::Queue& works = workspace->queue(*gpu);
    }
    if (me == 0) {
      control = process.segments().create_part(control_bytes);
      contact.control = control->place;
    }
    if (spans_nodes) {
      tag_space = process.tag_spaces().take();
      contact.card = {process_key(), *tag_space, 0};
      describe_network(process, gpu.get(), contact);
    }
    return contact;
  });
  if (!contacts) {
    return std::nullopt;
  }

  if (spans_nodes) {
    std::vector<Network::Card> cards;
    for (const Contact& contact : *contacts) {
      cards.push_back(contact.card);
    }
    made.machine = common_machine(*contacts);
    made.network =
        std::make_unique<Network>(process, hierarchy, cards, std::move(tag_space), bootstrap);
    if (!prove_network(process, bootstrap, *made.network, waiter)) {
      made.network->retire();
      return std::nullopt;
    }
  }
  const auto connected = gather_unless_failed(process, bootstrap, [&] {
    std::vector<ControlBlock::Member> members;

    for (int local_rank = 0; local_rank < hierarchy.node_size(node); ++local_rank) {
      const int rank = hierarchy.rank_at(node, local_rank);
      members.push_back({rank, (*contacts)[rank].presence_id});
      process.segments().attach((*contacts)[rank].host_scratch_id, Workspace::kScratchBytes);
    }
    if (me != 0) {
      control = Part::attach((*contacts)[members[0].rank].control, control_bytes);
    }
    made.control = std::make_shared<ControlBlock>(std::move(*control), me, std::move(members));
    return char{};
  });
  return connected ? std::optional(std::move(made)) : std::nullopt;
}

} // namespace collgpu::engine
