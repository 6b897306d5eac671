// The vocabulary that algorithms are written in.
#pragma once

#include "hier/plan.h"

#include <initializer_list>
#include <utility>

namespace collgpu::hier {

using Operands = std::vector<Operand>;

/// Steps on empty spans, and signals and waits with no peer but the rank itself, are dropped.
class ProgramBuilder {
public:
  explicit ProgramBuilder(int local_rank) : local_rank_(local_rank) {}

  void move(Span span, std::span<const Operand> sources, std::span<const Operand> destinations);
  void reduce(Span span, std::initializer_list<Operand> sources, Operand destination) {
    move(span, {sources.begin(), sources.size()}, {&destination, 1});
  }
  void copy(Span span, Operand source, Operand destination) { reduce(span, {source}, destination); }
  void send(Span span, Operand source, int peer) { transfer(Action::send, span, source, peer); }
  void receive(Span span, Operand destination, int peer) {
    transfer(Action::receive, span, destination, peer);
  }
  /// Holds for the moves and messages that follow.
  void limit(Limit to) { limit_ = to; }
  void join();
  void signal(std::span<const int> local_ranks, int phase) {
    synchronise(Action::signal, local_ranks, phase);
  }
  void wait(std::span<const int> local_ranks, int phase) {
    synchronise(Action::wait, local_ranks, phase);
  }
  void barrier(std::span<const int> local_ranks, int phase) {
    signal(local_ranks, phase);
    wait(local_ranks, phase);
  }

  Program finish() && { return std::move(program_); }

private:
  void transfer(Action action, Span span, Operand operand, int peer);
  void synchronise(Action action, std::span<const int> local_ranks, int phase);
  Step& add(Action action, std::span<const Operand> sources, std::span<const Operand> destinations);

  int local_rank_;
  Limit limit_;
  Program program_;
};

} // namespace collgpu::hier
