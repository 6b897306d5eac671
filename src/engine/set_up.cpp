#include "engine/set_up.h"

#include <algorithm>

namespace collgpu::engine {
namespace {

struct Introduction {
  uint64_t node_key;
  uint64_t settings;
};

struct Contact {
  Network::Card card;
  int control_id; ///< From the first rank of each node.
};

/// The settings that shape plans.
uint64_t fingerprint(const Settings& settings) {
  std::string text(settings.algorithm.node);
  text.append(",").append(settings.algorithm.network).append(settings.separate_gpus ? "1" : "0");
  return std::hash<std::string>{}(text);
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

} // namespace

std::optional<Connections> set_up(Process& process, Bootstrap& bootstrap) {
  const uint64_t settings = fingerprint(process.environment().settings);
  const std::vector<Introduction> introductions =
      bootstrap.allgather(Introduction{node_key(), settings});
  std::vector<uint64_t> node_keys(introductions.size());
  std::transform(introductions.begin(), introductions.end(), node_keys.begin(),
                 [](const Introduction& introduction) { return introduction.node_key; });

  Connections made;
  made.rank = bootstrap.rank();
  made.hierarchy = std::make_unique<hier::Hierarchy>(node_keys);
  const hier::Hierarchy& hierarchy = *made.hierarchy;
  const int node = hierarchy.node_of(made.rank);
  const int me = hierarchy.local_rank_of(made.rank);
  const size_t control_bytes = ControlBlock::bytes_for(hierarchy.node_size(node));
  const bool spans_nodes = hierarchy.nodes() > 1;

  std::optional<Segment> control;
  const auto contacts = gather_unless_failed(process, bootstrap, [&] {
    if (settings != introductions[0].settings) {
      throw std::runtime_error("ranks 0 and " + std::to_string(made.rank) +
                               " differ in coll_gpu_algorithm or coll_gpu_separate_gpus");
    }
    process.lease_workspace()->scratch();
    if (me == 0) {
      control = Segment::create(control_bytes);
    }
    const size_t address_bytes = spans_nodes ? process.worker().address().size() : 0;
    return Contact{
        {process_key(), process.next_communicator_id(), static_cast<uint32_t>(address_bytes)},
        control ? control->id() : -1};
  });
  if (!contacts) {
    return std::nullopt;
  }

  if (spans_nodes) {
    std::vector<Network::Card> cards;
    for (const Contact& contact : *contacts) {
      cards.push_back(contact.card);
    }
    made.network = std::make_unique<Network>(process.worker(), hierarchy, cards, bootstrap);
  }
  const auto connected = gather_unless_failed(process, bootstrap, [&] {
    if (spans_nodes) {
      made.network->prove(process.environment());
    }
    if (me != 0) {
      control = Segment::attach((*contacts)[hierarchy.rank_at(node, 0)].control_id, control_bytes);
    }
    made.control =
        std::make_shared<ControlBlock>(std::move(*control), me, hierarchy.node_size(node));
    return char{};
  });
  return connected ? std::optional(std::move(made)) : std::nullopt;
}

} // namespace collgpu::engine
