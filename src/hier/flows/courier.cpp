#include "hier/flows/courier.h"

namespace collgpu::hier {
namespace {

enum { kInward, kMiddle, kOutward };

} // namespace

Courier::Courier(ProgramBuilder& program, const Team& team, Medium medium, std::vector<int> members,
                 int me, Steps steps)
    : program_(program), team_(team), medium_(medium), members_(std::move(members)), me_(me),
      steps_(steps), received_(team.actor_of.size()) {}

Operand Courier::reserve(Buffer scratch, int owner, Span span) {
  std::vector<uint64_t>& used = reserved_[scratch];
  used.resize(team_.actor_of.size());
  const Operand room = Operand::holding(span, scratch, owner, used[owner]);
  used[owner] += round_up(span.length, scratch == Buffer::packets ? kPacketGranule : kGranule);
  return room;
}

uint64_t Courier::most_reserved(Buffer scratch) const {
  const auto used = reserved_.find(scratch);
  return used == reserved_.end() ? 0 : *std::max_element(used->second.begin(), used->second.end());
}

// GPUs write to their peers rather than read. On the host, one copy serves all readers.
Operand Courier::slot(int writer, int reader, Span span) {
  return reserve(medium_.scratch, uses_kernels() ? reader : writer, span);
}

// Without kernels, a user's block may be in any kind of memory, so it can only be copied.
bool Courier::reaches(int hub, const Operand& block, const Flow& flow) const {
  return actor_for(block.owner) == hub && (uses_kernels() || flow.sources.size() == 1);
}

std::array<Courier::Leg, 3> Courier::legs_for(const std::vector<Flow>& flows) {
  std::array<Leg, 3> legs;
  for (const Flow& flow : flows) {
    if (flow.span.length != 0 && !flow.sources.empty() && !flow.destinations.empty()) {
      deliver(flow, bring(flow, legs), legs);
    }
  }
  return legs;
}

Courier::Moves Courier::carry_in(const std::vector<Flow>& flows) {
  std::array<Leg, 3> legs = legs_for(flows);
  program_.join();
  write(legs[kInward]);
  write(legs[kMiddle]);
  return std::move(legs[kOutward].moves);
}

void Courier::carry(const std::vector<Flow>& flows, const Moves& put_off) {
  std::array<Leg, 3> legs = legs_for(flows);
  Leg& last = legs[legs[kOutward].is_used ? kOutward : kMiddle];
  for (const auto& [actor, moves] : put_off) {
    last.moves[actor].insert(last.moves[actor].end(), moves.begin(), moves.end());
  }
  program_.join();
  for (Leg& leg : legs) {
    write(leg);
  }
}

Operands Courier::bring(const Flow& flow, std::array<Leg, 3>& legs) {
  Leg& inward = legs[kInward];
  const int hub = actor_for(flow.hub);
  Operands sources;
  for (const Operand& source : flow.sources) {
    if (!in_message(source.buffer) || medium_.reads_peers || reaches(hub, source, flow)) {
      const bool is_block = in_message(source.buffer);
      const bool is_foreign = (is_block ? actor_for(source.owner) : source.owner) != hub;
      inward.crosses |= is_foreign;
      // The owner must not return, and change its input, before the hub has read it.
      legs[kMiddle].crosses |= is_block && is_foreign;
      sources.push_back(source);
      continue;
    }
    const int writer = actor_for(source.owner);
    const auto [place, is_new] =
        parked_.try_emplace({source, flow.span.start, uses_kernels() ? hub : writer});
    if (is_new) {
      place->second = slot(writer, hub, flow.span);
      add(inward, writer, flow, {source}, place->second);
    }
    inward.crosses |= writer != hub;
    sources.push_back(place->second);
  }
  return sources;
}

void Courier::deliver(const Flow& flow, const Operands& sources, std::array<Leg, 3>& legs) {
  const int hub = actor_for(flow.hub);
  const bool lies_ready = sources.size() == 1 && !in_message(sources[0].buffer);
  std::map<int, Operand> slots; // By the rank that holds them.
  for (const Operand& destination : flow.destinations) {
    const int reader =
        in_message(destination.buffer) ? actor_for(destination.owner) : destination.owner;
    legs[kMiddle].crosses |= reader != hub;
    // Where all the readers can fetch for themselves, the hub does so beside them.
    if (in_message(destination.buffer) && lies_ready &&
        (!uses_kernels() || (reader == hub && medium_.outputs_last))) {
      add(legs[kOutward], reader, flow, sources, destination);
    } else if (!in_message(destination.buffer) ||
               (!medium_.outputs_last && (medium_.direct || reaches(hub, destination, flow)))) {
      // The owner's earlier work on its output is only known to be over once it has signalled.
      legs[kInward].crosses |= in_message(destination.buffer) && reader != hub;
      add(legs[kMiddle], hub, flow, sources, destination);
    } else {
      const auto [place, is_new] = slots.try_emplace(uses_kernels() ? reader : hub);
      if (is_new) {
        place->second = slot(hub, reader, flow.span);
        add(legs[kMiddle], hub, flow, sources, place->second);
      }
      add(legs[kOutward], reader, flow, {place->second}, destination);
    }
  }
}

void Courier::add(Leg& leg, int actor, const Flow& flow, const Operands& sources,
                  Operand destination) {
  if (uses_kernels() && destination.buffer != Buffer::host_scratch &&
      actor_for(destination.owner) != actor) {
    received_[actor_for(destination.owner)] += flow.span.length;
  }
  if (medium_.reads_peers && destination == flow.destinations.front()) {
    for (const Operand& source : sources) {
      received_[actor] += actor_for(source.owner) != actor ? flow.span.length : 0;
    }
  }
  leg.is_used = true;
  if (actor != me_ && steps_ == Steps::own) {
    return;
  }
  // A kernel reads its sources once for any number of destinations.
  std::vector<Move>& moves = leg.moves[actor];
  if (uses_kernels() && !moves.empty() && moves.back().span.start == flow.span.start &&
      moves.back().sources == sources) {
    moves.back().destinations.push_back(destination);
    return;
  }
  // A rank knows the lengths of the blocks that it touches.
  const auto block = std::find_if(sources.begin(), sources.end(),
                                  [](auto& source) { return in_message(source.buffer); });
  const Operand& measure = block != sources.end() ? *block : destination;
  moves.push_back({flow.span,
                   sources,
                   {destination},
                   in_message(measure.buffer) ? Limit{Limit::block, measure} : flow.limit});
}

std::vector<Courier::Move> Courier::moves_to_write(Leg& leg) const {
  const auto size = [](const auto& entry) {
    size_t words = 0;
    for (const Move& move : entry.second) {
      words += kWordsPerStep + move.sources.size() + move.destinations.size();
    }
    return words;
  };
  const auto busiest = std::max_element(leg.moves.begin(), leg.moves.end(),
                                        [&](auto& a, auto& b) { return size(a) < size(b); });
  if (busiest == leg.moves.end()) {
    return {};
  }
  const int actor = busiest->first;
  for (Move& move : busiest->second) {
    for (Operands* operands : {&move.sources, &move.destinations}) {
      for (Operand& operand : *operands) {
        operand.owner = operand.owner == actor ? me_ : operand.owner == me_ ? actor : operand.owner;
      }
    }
  }
  return std::move(busiest->second);
}

void Courier::write(Leg& leg) {
  // Peers are taken in rotation.
  const auto ranks = static_cast<int>(team_.actor_of.size());
  const auto turn = [&](const Move& move) {
    return (move.destinations[0].owner + ranks - me_ - 1) % ranks;
  };
  std::vector<Move> moves = moves_to_write(leg);
  std::stable_sort(moves.begin(), moves.end(), [&](auto& a, auto& b) { return turn(a) < turn(b); });
  for (size_t i = 0; i < moves.size(); ++i) {
    if (medium_.one_at_a_time && i != 0 && turn(moves[i]) != turn(moves[i - 1])) {
      program_.join();
    }
    program_.limit(moves[i].limit);
    program_.move(moves[i].span, moves[i].sources, moves[i].destinations);
  }
  program_.limit({});
  // Packets carry their own flags.
  if (leg.crosses && medium_.scratch != Buffer::packets) {
    program_.barrier(members_, ++phase_);
  } else {
    program_.join();
  }
}

void Courier::clear_way() {
  if (phase_ != 0 && !reserved_.empty()) {
    program_.barrier(members_, ++phase_);
  }
}

} // namespace collgpu::hier
