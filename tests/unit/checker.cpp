#include "tests/unit/checker.h"

#include "tests/unit/symbolic_memory.h"

#include <deque>
#include <set>
#include <stdexcept>
#include <utility>

namespace collgpu::test {
namespace {

using namespace hier;

void require(bool condition, const char* otherwise) {
  if (!condition) {
    throw std::logic_error(otherwise);
  }
}

/// The expressions in a range of the message, each under the place where its run ends.
using Values = std::map<uint64_t, int>;
/// The last wave of each rank that is known to be complete.
using Clock = std::vector<int>;

void merge(Clock& clock, const Clock& other) {
  std::transform(clock.begin(), clock.end(), other.begin(), clock.begin(),
                 [](int a, int b) { return std::max(a, b); });
}

/// Channels share nothing as long as operands stay within their bounds, so each is checked alone.
/// One order of execution is enough: with no race, every order gives the same result.
class ChannelCheck {
public:
  ChannelCheck(const Hierarchy& hierarchy, const std::vector<RankPlan>& plans,
               Expectations expectations, int channel)
      : hierarchy_(hierarchy), plans_(plans), tiling_(plans[0].plan.tiling),
        expectations_(expectations), channel_(channel), expressions_(hierarchy.ranks()),
        ranks_(plans.size(), {static_cast<uint64_t>(channel), 0, Clock(plans.size())}) {
    for (int rank = 0; rank < hierarchy.ranks(); ++rank) {
      buffer(rank, Buffer::input).for_cells(0, tiling_.bytes, [&](auto, auto, Cell& cell) {
        cell.expression = rank;
      });
    }
  }

  void run() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int rank = 0; rank < hierarchy_.ranks(); ++rank) {
        while (advance(rank)) {
          moved = true;
        }
      }
    }
    for (const Rank& rank : ranks_) {
      require(rank.tile >= tiling_.tiles(), "deadlock");
    }
    for (const auto& [pair, unheard] : signals_) {
      require(unheard.empty(), "a signal is never waited for");
    }
    for (int rank = 0; rank < hierarchy_.ranks(); ++rank) {
      check_return(rank);
    }
    check_results();
  }

private:
  struct Rank {
    uint64_t tile;
    size_t next_step;
    Clock clock;
    int open_transfers = 0;
    bool in_wave = false;
  };
  struct Route {
    std::deque<Values> sent;
    std::deque<std::pair<Operand, const Step*>> posted;
  };

  [[nodiscard]] const Program& program(int rank) const {
    return plans_[rank].plan.program(channel_);
  }
  [[nodiscard]] int rank_of(int neighbour, int local_rank) const {
    const int node = hierarchy_.node_of(neighbour);
    require(local_rank >= 0 && local_rank < hierarchy_.node_size(node), "no such local rank");
    return hierarchy_.rank_at(node, local_rank);
  }
  SymbolicBuffer& buffer(int rank, Buffer kind) {
    return buffers_[{rank,
                     expectations_.in_place && kind == Buffer::input ? Buffer::output : kind}];
  }
  /// The step's range of the message, in the rank's current tile.
  [[nodiscard]] Span extent(int rank, const Step& step) const {
    const uint64_t start = ranks_[rank].tile * tiling_.tile;
    return {start + step.span.start, tiling_.length_at(step.span, start)};
  }

  bool advance(int rank) {
    Rank& state = ranks_[rank];
    if (state.open_transfers != 0 || state.tile >= tiling_.tiles()) {
      return false;
    }
    if (std::exchange(state.in_wave, false)) {
      ++state.clock[rank];
    }
    const std::vector<Step>& steps = program(rank).steps;
    if (state.next_step == steps.size()) {
      state.tile += tiling_.channels;
      state.next_step = 0;
      return true;
    }
    if (!in_wave(steps[state.next_step].action)) {
      const bool passed = synchronise(rank, steps[state.next_step]);
      state.next_step += passed ? 1 : 0;
      return passed;
    }
    const auto first = steps.begin() + static_cast<ptrdiff_t>(state.next_step);
    const std::span<const Step> wave(
        first, std::find_if(first, steps.end(), [](auto& s) { return !in_wave(s.action); }));
    if (!std::all_of(wave.begin(), wave.end(),
                     [&](auto& step) { return packets_arrived(rank, step); })) {
      return false;
    }
    for (const Step& step : wave) {
      start(rank, step);
    }
    state.next_step += wave.size();
    state.in_wave = true;
    return true;
  }

  bool synchronise(int rank, const Step& step) {
    Rank& state = ranks_[rank];
    require(step.action == Action::join || (step.phase > 0 && step.phase < kPhases), "bad phase");
    const uint64_t value = state.tile * kPhases + step.phase;
    for (const Operand& peer : program(rank).destinations(step)) {
      auto& unheard = signals_[{rank, rank_of(rank, peer.owner)}];
      require(unheard.empty() || unheard.back().first < value, "phases do not rise");
      unheard.emplace_back(value, state.clock);
    }
    const auto sources = program(rank).sources(step);
    const auto from = [&](const Operand& peer) -> auto& {
      return signals_[{rank_of(rank, peer.owner), rank}];
    };
    if (std::any_of(sources.begin(), sources.end(),
                    [&](auto& peer) { return from(peer).empty(); })) {
      return false;
    }
    for (const Operand& peer : sources) {
      require(from(peer).front().first == value, "a wait meets the signal of another phase");
      merge(state.clock, from(peer).front().second);
      from(peer).pop_front();
    }
    return true;
  }

  /// Calls `visit(end in the message, shift that the place implies, cell)`.
  template <class Visit>
  void for_cells(int rank, const Step& step, const Operand& operand, Visit visit) {
    const Span range = extent(rank, step);
    uint64_t address = operand.origin + step.span.start;
    const uint64_t room =
        in_message(operand.buffer) ? tiling_.tile : channel_share(operand.buffer, tiling_.channels);
    require(address <= room && step.span.length <= room - address, "an operand is out of bounds");
    require(address % (operand.buffer == Buffer::packets ? kPacketGranule : kGranule) == 0,
            "an operand is misaligned");
    address += in_message(operand.buffer) ? range.start - step.span.start : 0;
    const auto shift = static_cast<int64_t>(range.start - address);
    buffer(rank_of(rank, operand.owner), operand.buffer)
        .for_cells(address, address + range.length,
                   [&](auto, uint64_t end, Cell& cell) { visit(end + shift, shift, cell); });
  }

  bool packets_arrived(int rank, const Step& step) {
    bool arrived = true;
    for (const Operand& source : program(rank).sources(step)) {
      if (source.buffer == Buffer::packets) {
        for_cells(rank, step, source,
                  [&](auto, auto, Cell& cell) { arrived &= cell.write.has_value(); });
      }
    }
    return arrived;
  }

  [[nodiscard]] Access now(int rank, const Step& step) const {
    return {rank, ranks_[rank].clock[rank] + 1, &step};
  }
  void require_before(const Access& earlier, const Access& later) const {
    const bool same_step = earlier.rank == later.rank && earlier.step == later.step;
    require(same_step || earlier.wave <= ranks_[later.rank].clock[earlier.rank], "race");
  }

  Values read(int rank, const Step& step, const Operand& operand) {
    Values values;
    for_cells(rank, step, operand, [&](uint64_t end, int64_t shift, Cell& cell) {
      if (cell.write && operand.buffer != Buffer::packets) {
        require_before(*cell.write, now(rank, step));
      }
      require(cell.expression != Cell::kGarbage, "race, or a read of memory that is never written");
      require(cell.shift == shift, "race, or data from another place in the message");
      cell.reads.push_back(now(rank, step));
      values[end] = cell.expression;
    });
    return values;
  }

  void write(int rank, const Step& step, const Operand& operand, const Values& values) {
    require(operand.buffer != Buffer::input, "an input is written");
    uint64_t start = extent(rank, step).start;
    for (const auto& [end, expression] : values) {
      Step part = step;
      part.span = {start - ranks_[rank].tile * tiling_.tile, end - start};
      for_cells(rank, part, operand, [&, value = expression](auto, int64_t shift, Cell& cell) {
        require(!cell.write || operand.buffer != Buffer::packets, "a packet is written twice");
        if (cell.write) {
          require_before(*cell.write, now(rank, step));
        }
        for (const Access& earlier : cell.reads) {
          require_before(earlier, now(rank, step));
        }
        cell = {value, shift, now(rank, step), {}};
      });
      start = end;
    }
  }

  Values combine(const Values& left, const Values& right) {
    Values result;
    for (const Values* side : {&left, &right}) {
      for (const auto& [end, unused] : *side) {
        result[end] =
            expressions_.combine(left.lower_bound(end)->second, right.lower_bound(end)->second);
      }
    }
    return result;
  }

  void check_runnable(int rank, const Step& step) const {
    const auto operands = program(rank).operands_of(step);
    const auto count = [&](auto matches) {
      return std::count_if(operands.begin(), operands.end(), matches);
    };
    const auto on_host = count([](auto& o) { return o.buffer == Buffer::host_scratch; });
    const int me = hierarchy_.local_rank_of(rank);
    if (step.action != Action::move) {
      require(operands[0].owner == me &&
                  (on_host == 1 ||
                   (operands[0].buffer == Buffer::device_scratch && plans_[rank].uses_kernels)),
              "a message is not in the rank's own scratch");
    } else if (!plans_[rank].uses_kernels || on_host == std::ssize(operands)) {
      const auto own = count([&](auto& o) { return in_message(o.buffer) && o.owner == me; });
      require(step.destinations == 1 &&
                  (on_host == std::ssize(operands) || (on_host == 1 && own == 1)),
              "a move on the host is neither a plain copy nor a reduction within the scratch");
    }
    require(!plans_[rank].plan.fused || on_host == 0, "a fused plan uses the host");
    for (const Operand& source : program(rank).sources(step)) {
      require(source.owner == me || in_message(source.buffer) ||
                  source.buffer == Buffer::host_scratch,
              "a peer's device scratch is read");
    }
  }

  void start(int rank, const Step& step) {
    check_runnable(rank, step);
    if (extent(rank, step).length == 0) {
      return;
    }
    Values values;
    for (const Operand& source : program(rank).sources(step)) {
      values =
          values.empty() ? read(rank, step, source) : combine(values, read(rank, step, source));
    }
    if (step.action == Action::move) {
      for (const Operand& destination : program(rank).destinations(step)) {
        write(rank, step, destination, values);
      }
      return;
    }

    const bool sends = step.action == Action::send;
    const int sender = sends ? rank : step.peer;
    const int receiver = sends ? step.peer : rank;
    Route& route = routes_[{sender, receiver}];
    ++ranks_[rank].open_transfers;
    if (sends) {
      route.sent.push_back(values);
    } else {
      route.posted.emplace_back(program(rank).destinations(step)[0], &step);
    }
    if (!route.sent.empty() && !route.posted.empty()) {
      const auto [destination, receive] = route.posted.front();
      const Span expected = extent(receiver, *receive);
      require(route.sent.front().begin()->first > expected.start &&
                  route.sent.front().rbegin()->first == expected.end(),
              "a receive meets the send of other data");
      write(receiver, *receive, destination, route.sent.front());
      route.sent.pop_front();
      route.posted.pop_front();
      --ranks_[sender].open_transfers;
      --ranks_[receiver].open_transfers;
    }
  }

  /// Host scratch is exempt: the engine waits for its readers before it is used again.
  void check_return(int rank) {
    Clock clock = ranks_[rank].clock;
    merge(clock, ranks_[rank_of(rank, plans_[rank].plan.served_by)].clock);
    for (const Buffer kind :
         {Buffer::input, Buffer::output, Buffer::device_scratch, Buffer::packets}) {
      buffer(rank, kind).for_cells(0, ~uint64_t{0}, [&](auto, auto, Cell& cell) {
        std::vector<Access> accesses = cell.reads;
        if (cell.write && (kind != Buffer::packets || cell.reads.empty())) {
          accesses.push_back(*cell.write);
        }
        for (const Access& access : accesses) {
          require(access.wave <= clock[access.rank],
                  "memory is touched after its owner has returned");
        }
      });
    }
  }

  void check_results() {
    std::set<int> proven;
    for (uint64_t tile = channel_; tile < tiling_.tiles(); tile += tiling_.channels) {
      const uint64_t first = tile * tiling_.tile;
      buffer(0, Buffer::output)
          .for_cells(
              first, std::min(first + tiling_.tile, tiling_.bytes),
              [&](uint64_t start, uint64_t end, Cell& cell) {
                require(cell.expression != Cell::kGarbage, "an output is not written");
                if (proven.insert(cell.expression).second) {
                  std::vector<int> contributors = expressions_.contributors(cell.expression);
                  require(!expectations_.rank_order ||
                              std::is_sorted(contributors.begin(), contributors.end()),
                          "wrong order");
                  std::sort(contributors.begin(), contributors.end());
                  require(contributors == first_ranks(hierarchy_.ranks()), "wrong contributors");
                }
                for (int rank = 0; rank < hierarchy_.ranks(); ++rank) {
                  buffer(rank, Buffer::output).for_cells(start, end, [&](auto, auto, Cell& other) {
                    require(other.expression == cell.expression && other.shift == 0,
                            "the ranks' results differ");
                  });
                }
              });
    }
  }

  const Hierarchy& hierarchy_;
  const std::vector<RankPlan>& plans_;
  const Tiling& tiling_;
  Expectations expectations_;
  int channel_;
  Expressions expressions_;
  std::vector<Rank> ranks_;
  std::map<std::pair<int, Buffer>, SymbolicBuffer> buffers_;
  std::map<std::pair<int, int>, std::deque<std::pair<uint64_t, Clock>>> signals_;
  std::map<std::pair<int, int>, Route> routes_;
};

} // namespace

std::string find_fault(const Hierarchy& hierarchy, const std::vector<RankPlan>& plans,
                       Expectations expectations) {
  try {
    const Tiling& tiling = plans[0].plan.tiling;
    for (const auto& [plan, uses_kernels] : plans) {
      require(plan.tiling.tile == tiling.tile && plan.tiling.channels == tiling.channels,
              "the ranks' tilings differ");
      require(tiling.channels <= (plan.fused ? kMaxKernelChannels : kMaxHostChannels),
              "too many channels");
    }
    require(static_cast<uint64_t>(tiling.channels) <= tiling.tiles(), "a channel has no tile");
    // The others repeat one of these: each program, and the channel with the short tile.
    const auto last = static_cast<int>((tiling.tiles() - 1) % tiling.channels);
    const int programs = std::min(static_cast<int>(plans[0].plan.programs.size()), tiling.channels);
    std::vector<int> channels = first_ranks(programs);
    if (last >= programs) {
      channels.push_back(last);
    }
    for (const int channel : channels) {
      ChannelCheck(hierarchy, plans, expectations, channel).run();
    }
    return {};
  } catch (const std::logic_error& fault) {
    return fault.what();
  }
}

} // namespace collgpu::test
