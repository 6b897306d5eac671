#include "tests/unit/checker.h"

#include "tests/unit/symbolic_memory.h"

#include <deque>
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

/// What a range of memory holds, run by run.
struct Value {
  uint64_t length;
  int expression;
  uint64_t position; ///< In the inputs' blocks.
};
using Values = std::vector<Value>;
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
               const CallModel& model, int channel)
      : hierarchy_(hierarchy), plans_(plans), model_(model), blocks_(model, hierarchy.ranks()),
        channel_(channel), expressions_(hierarchy.ranks() * hierarchy.ranks()),
        ranks_(plans.size(), {static_cast<uint64_t>(channel), 0, Clock(plans.size())}) {
    for (int rank = 0; rank < hierarchy.ranks(); ++rank) {
      for (int block = 0; block < blocks_.count(rank, Buffer::input); ++block) {
        const auto [holder, start] = blocks_.place(rank, Buffer::input, block);
        const Cell input{leaf({rank, block}), -static_cast<int64_t>(start), {}, {}};
        buffer(rank, holder)
            .for_cells(start, start + blocks_.bytes(rank, Buffer::input, block),
                       [&](auto, auto, Cell& cell) { cell = input; });
      }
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
    for (int rank = 0; rank < hierarchy_.ranks(); ++rank) {
      require(ranks_[rank].tile >= tiling(rank).tiles(), "deadlock");
    }
    for (const auto& [pair, unheard] : signals_) {
      require(unheard.empty(), "a signal is never waited for");
    }
    for (int rank = 0; rank < hierarchy_.ranks(); ++rank) {
      check_return(rank);
    }
    for (int rank = 0; rank < hierarchy_.ranks(); ++rank) {
      for (int block = 0; block < blocks_.count(rank, Buffer::output); ++block) {
        check_result(rank, block);
      }
    }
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
  [[nodiscard]] const Tiling& tiling(int rank) const { return plans_[rank].plan.tiling; }
  [[nodiscard]] int leaf(ModelledBlocks::Origin origin) const {
    return origin.first * hierarchy_.ranks() + origin.second;
  }
  SymbolicBuffer& buffer(int rank, Buffer kind) { return buffers_[{rank, kind}]; }
  /// The step's range of the blocks, in the rank's current tile.
  [[nodiscard]] Span extent(int rank, const Step& step) const {
    const auto bytes_of = [&](const Operand& block) {
      return blocks_.bytes(rank_of(rank, block.owner), block.buffer, block.block);
    };
    const uint64_t tile = ranks_[rank].tile;
    return {tile * tiling(rank).tile + step.span.start,
            tiling(rank).length_of(step, tile, bytes_of)};
  }

  bool advance(int rank) {
    Rank& state = ranks_[rank];
    if (state.open_transfers != 0 || state.tile >= tiling(rank).tiles()) {
      return false;
    }
    if (std::exchange(state.in_wave, false)) {
      ++state.clock[rank];
    }
    const std::vector<Step>& steps = program(rank).steps;
    if (state.next_step == steps.size()) {
      state.tile += tiling(rank).channels;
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

  /// The memory of an operand, and where the step's span starts in it.
  std::pair<SymbolicBuffer&, uint64_t> locate(int rank, const Step& step, const Operand& operand) {
    const int owner = rank_of(rank, operand.owner);
    const uint64_t address = operand.origin + step.span.start;
    const uint64_t room = in_message(operand.buffer)
                              ? tiling(rank).tile
                              : channel_share(operand.buffer, tiling(rank).channels);
    require(address <= room && step.span.length <= room - address, "an operand is out of bounds");
    require(address % (operand.buffer == Buffer::packets ? kPacketGranule : kGranule) == 0,
            "an operand is misaligned");
    if (!in_message(operand.buffer)) {
      return {buffer(owner, operand.buffer), address};
    }
    const Span range = extent(rank, step);
    require(operand.block < blocks_.count(owner, operand.buffer) &&
                range.end() <= blocks_.bytes(owner, operand.buffer, operand.block),
            "an operand is out of bounds");
    const auto [holder, start] = blocks_.place(owner, operand.buffer, operand.block);
    return {buffer(owner, holder), start + range.start + operand.origin};
  }

  bool packets_arrived(int rank, const Step& step) {
    bool arrived = true;
    for (const Operand& source : program(rank).sources(step)) {
      if (source.buffer == Buffer::packets) {
        const auto [memory, start] = locate(rank, step, source);
        memory.for_cells(start, start + extent(rank, step).length,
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
    const Span range = extent(rank, step);
    const auto [memory, first] = locate(rank, step, operand);
    const auto shift = static_cast<int64_t>(range.start - first);
    Values values;
    memory.for_cells(first, first + range.length, [&](uint64_t start, uint64_t end, Cell& cell) {
      if (cell.write && operand.buffer != Buffer::packets) {
        require_before(*cell.write, now(rank, step));
      }
      if (step.limit.kind != Limit::none) { // Padding may hold anything, until it is used.
        require(cell.expression != Cell::kGarbage,
                "race, or a read of memory that is never written");
        require(cell.shift == shift, "race, or data from another place in the message");
      }
      cell.reads.push_back(now(rank, step));
      values.push_back({end - start, cell.expression, start + cell.shift});
    });
    return values;
  }

  void write(int rank, const Step& step, const Operand& operand, const Values& values) {
    require(operand.buffer != Buffer::input, "an input is written");
    auto [memory, start] = locate(rank, step, operand);
    if (operand.buffer == Buffer::output) {
      check_channels_inputs(rank_of(rank, operand.owner), {start, extent(rank, step).length});
    }
    for (const Value& value : values) {
      const auto shift = static_cast<int64_t>(value.position - start);
      memory.for_cells(start, start + value.length, [&](auto, auto, Cell& cell) {
        require(!cell.write || operand.buffer != Buffer::packets, "a packet is written twice");
        if (cell.write) {
          require_before(*cell.write, now(rank, step));
        }
        for (const Access& earlier : cell.reads) {
          require_before(earlier, now(rank, step));
        }
        cell = {value.expression, shift, now(rank, step), {}};
      });
      start += value.length;
    }
  }

  /// Only where blocks overlap askew can one channel's output be another's input.
  void check_channels_inputs(int rank, Span written) const {
    if (!model_.in_place || model_.shape.collective != Collective::reduce_scatter) {
      return;
    }
    const Span first_block{0, blocks_.bytes(rank, Buffer::input, 0)};
    require(tiling(rank).channels == 1 || written.end() <= first_block.end(),
            "race between channels");
  }

  Values combine(Values left, Values right) {
    Values result;
    for (auto a = left.begin(), b = right.begin(); a != left.end();) {
      const uint64_t length = std::min(a->length, b->length);
      const bool is_data = a->expression != Cell::kGarbage && b->expression != Cell::kGarbage &&
                           a->position == b->position;
      result.push_back(
          {length, is_data ? expressions_.combine(a->expression, b->expression) : Cell::kGarbage,
           a->position});
      for (Values::iterator* side : {&a, &b}) {
        (*side)->position += length;
        *side += ((*side)->length -= length) == 0 ? 1 : 0;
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
    const auto own = count([&](auto& o) { return in_message(o.buffer) && o.owner == me; });
    if (step.action != Action::move) {
      require(operands[0].owner == me &&
                  (on_host == 1 ||
                   (operands[0].buffer == Buffer::device_scratch && plans_[rank].uses_kernels)),
              "a message is not in the rank's own scratch");
    } else if (!plans_[rank].uses_kernels || on_host == std::ssize(operands)) {
      require(step.destinations == 1 &&
                  (on_host == std::ssize(operands) || (step.sources == 1 && on_host + own == 2)),
              "a move on the host is neither a plain copy nor a reduction within the scratch");
    }
    if (const auto blocks = count([](auto& o) { return in_message(o.buffer); });
        model_.packs && blocks != 0) {
      require(blocks == 1 && own == 1 && step.sources == 1 && !plans_[rank].plan.fused &&
                  (in_message(operands[0].buffer) || step.destinations == 1),
              "a block with gaps is moved other than to or from scratch");
    }
    require(!plans_[rank].plan.fused || on_host == 0, "a fused plan uses the host");
    for (const Operand& source : program(rank).sources(step)) {
      require(source.owner == me || in_message(source.buffer) ||
                  source.buffer == Buffer::host_scratch || plans_[rank].has_one_gpu,
              "a peer's device scratch is read across a link");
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
      uint64_t length = 0;
      for (const Value& value : route.sent.front()) {
        length += value.length;
      }
      require(length == extent(receiver, *receive).length,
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

  void check_result(int rank, int block) {
    std::vector<int> leaves;
    int in_order = Cell::kGarbage;
    for (const ModelledBlocks::Origin& origin : blocks_.origins(rank, block)) {
      leaves.push_back(leaf(origin));
      in_order = leaves.size() == 1 ? leaves[0] : expressions_.combine(in_order, leaves.back());
    }
    const uint64_t base = blocks_.place(rank, Buffer::output, block).second;
    const Span whole{0, blocks_.bytes(rank, Buffer::output, block)};
    int proven = in_order;
    const auto check = [&](uint64_t start, uint64_t end, Cell& cell) {
      if (leaves.empty()) {
        require(!cell.write, "an output that the rank does not have is written");
        return;
      }
      require(cell.expression != Cell::kGarbage, "an output is not written");
      require(base + cell.shift == 0, "data from another place in the message");
      if (std::exchange(proven, cell.expression) != cell.expression) {
        std::vector<int> contributors = expressions_.contributors(cell.expression);
        std::sort(contributors.begin(), contributors.end());
        require(contributors == leaves, "wrong contributors");
        require(!model_.rank_order, "wrong order");
      }
      if (model_.shape.collective == Collective::allreduce && rank != 0) {
        buffer(0, Buffer::output).for_cells(start, end, [&](auto, auto, Cell& first) {
          require(first.expression == cell.expression, "the ranks' results differ");
        });
      }
    };
    const Tiling& tiles = tiling(rank);
    for (uint64_t tile = channel_; tile < tiles.tiles(); tile += tiles.channels) {
      const Span part = whole.overlap({tile * tiles.tile, tiles.tile});
      buffer(rank, Buffer::output).for_cells(base + part.start, base + part.end(), check);
    }
  }

  const Hierarchy& hierarchy_;
  const std::vector<RankPlan>& plans_;
  const CallModel& model_;
  ModelledBlocks blocks_;
  int channel_;
  Expressions expressions_;
  std::vector<Rank> ranks_;
  std::map<std::pair<int, Buffer>, SymbolicBuffer> buffers_;
  std::map<std::pair<int, int>, std::deque<std::pair<uint64_t, Clock>>> signals_;
  std::map<std::pair<int, int>, Route> routes_;
};

} // namespace

std::string find_fault(const Hierarchy& hierarchy, const std::vector<RankPlan>& plans,
                       CallModel model) {
  try {
    const Tiling& tiling = std::max_element(plans.begin(), plans.end(), [](auto& a, auto& b) {
                             return a.plan.tiling.bytes < b.plan.tiling.bytes;
                           })->plan.tiling;
    model.shape.bytes = model.shape.bytes != 0 ? model.shape.bytes : tiling.bytes;
    for (const auto& [plan, uses_kernels, has_one_gpu] : plans) {
      // A node whose blocks are all short may leave out the end.
      const Tiling& own = plan.tiling;
      require((own.tile == tiling.tile || (own.bytes <= own.tile && own.tile < tiling.tile)) &&
                  uint64_t(own.channels) == std::min<uint64_t>(tiling.channels, own.tiles()),
              "the ranks' tilings differ");
      require(own.channels <= (plan.fused ? kMaxKernelChannels : kMaxHostChannels),
              "too many channels");
    }
    // The others repeat one of these: each program, and the channel with the short tile.
    const auto last = static_cast<int>((tiling.tiles() - 1) % tiling.channels);
    const int programs = std::min(static_cast<int>(plans[0].plan.programs.size()), tiling.channels);
    std::vector<int> channels = first_ranks(programs);
    if (last >= programs) {
      channels.push_back(last);
    }
    for (const int channel : channels) {
      ChannelCheck(hierarchy, plans, model, channel).run();
    }
    return {};
  } catch (const std::logic_error& fault) {
    return fault.what();
  }
}

} // namespace collgpu::test
