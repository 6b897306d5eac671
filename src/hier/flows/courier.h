// Writes the steps that take data from some ranks of a node to others, on whatever the node has.
#pragma once

#include "hier/hierarchy.h"
#include "hier/program_builder.h"

#include <array>
#include <map>

namespace collgpu::hier {

/// A span of the tile, reduced from the sources in their order and stored in every destination.
struct Flow {
  Span span;
  Operands sources;
  Operands destinations;
  int hub;       ///< The local rank that it passes through.
  Limit limit{}; ///< For its steps that touch no user's block.
};

/// How a node's ranks reach each other.
struct Medium {
  Buffer scratch;             ///< With host scratch there are no kernels, only plain copies.
  bool direct = false;        ///< Every output of the node is mapped.
  bool reads_peers = false;   ///< And every input.
  bool outputs_last = false;  ///< No output is written until every input has been read.
  bool one_at_a_time = false; ///< A GPU on PCIe receives faster from one writer than from several.
};

/// Flows travel in three legs: what the hub cannot read is brought into scratch, the hub moves it,
/// and what the hub cannot write is fetched from scratch. Legs that nobody needs fall away.
///
/// Every member is given all the flows, and so they agree on who puts what where.
class Courier {
public:
  enum class Steps {
    own,
    /// In each leg those of the busiest member, as if they were `me`'s. That is the tile's longest
    /// path, for the cost model.
    busiest,
  };

  struct Move {
    Span span;
    Operands sources;
    Operands destinations;
    Limit limit;
  };
  using Moves = std::map<int, std::vector<Move>>; ///< By actor.

  /// `members` are the local ranks that take part in barriers.
  Courier(ProgramBuilder& program, const Team& team, Medium medium, std::vector<int> members,
          int me, Steps steps);

  /// Room for `span` that nothing else in the tile uses.
  Operand reserve(Buffer scratch, int owner, Span span);
  /// Scratch among the sources must be ready for its owner, and so it is among the destinations
  /// afterwards.
  void carry(const std::vector<Flow>& flows, const Moves& put_off = {});
  /// The same before a route's messages. It puts off the last leg, which shares a launch with the
  /// carry after them.
  [[nodiscard]] Moves carry_in(const std::vector<Flow>& flows);
  /// Makes the scratch safe for the channel's next tile.
  void clear_way();

  /// By any one rank.
  [[nodiscard]] uint64_t most_reserved(Buffer scratch) const;
  /// From other actors' memory or kernels.
  [[nodiscard]] uint64_t most_received() const {
    return *std::max_element(received_.begin(), received_.end());
  }

private:
  struct Leg {
    Moves moves;
    bool is_used = false; ///< By any actor.
    bool crosses = false; ///< Another rank goes on from where this leg ends.
  };
  /// A source and a span's start, for the actor that reads them.
  using Parked = std::map<std::tuple<Operand, uint64_t, int>, Operand>;

  [[nodiscard]] bool uses_kernels() const { return medium_.scratch != Buffer::host_scratch; }
  [[nodiscard]] int actor_for(int rank) const { return team_.actors[team_.actor_of[rank]]; }
  [[nodiscard]] bool reaches(int hub, const Operand& block, const Flow& flow) const;
  Operand slot(int writer, int reader, Span span);
  std::array<Leg, 3> legs_for(const std::vector<Flow>& flows);
  Operands bring(const Flow& flow, std::array<Leg, 3>& legs);
  void deliver(const Flow& flow, const Operands& sources, std::array<Leg, 3>& legs);
  void add(Leg& leg, int actor, const Flow& flow, const Operands& sources, Operand destination);
  [[nodiscard]] std::vector<Move> moves_to_write(Leg& leg) const;
  void write(Leg& leg);

  ProgramBuilder& program_;
  const Team& team_;
  Medium medium_;
  std::vector<int> members_;
  int me_;
  Steps steps_;
  int phase_ = 0;
  Parked parked_;
  std::map<Buffer, std::vector<uint64_t>> reserved_; ///< By local rank.
  std::vector<uint64_t> received_;
};

} // namespace collgpu::hier
