#include "hier/program_builder.h"

namespace collgpu::hier {

void ProgramBuilder::move(Span span, std::span<const Operand> sources,
                          std::span<const Operand> destinations) {
  if (span.length != 0) {
    add(Action::move, sources, destinations).span = span;
  }
}

void ProgramBuilder::join() {
  if (!program_.steps.empty() && in_wave(program_.steps.back().action)) {
    add(Action::join, {}, {});
  }
}

void ProgramBuilder::transfer(Action action, Span span, Operand operand, int peer) {
  if (span.length == 0) {
    return;
  }
  Step& step =
      action == Action::send ? add(action, {&operand, 1}, {}) : add(action, {}, {&operand, 1});
  step.span = span;
  step.peer = peer;
}

void ProgramBuilder::synchronise(Action action, std::span<const int> local_ranks, int phase) {
  Operands peers;
  for (const int rank : local_ranks) {
    if (rank != local_rank_) {
      peers.push_back({Buffer::flags, rank});
    }
  }
  if (peers.empty()) {
    join();
    return;
  }
  Step& step = action == Action::wait ? add(action, peers, {}) : add(action, {}, peers);
  step.phase = static_cast<uint8_t>(phase);
}

Step& ProgramBuilder::add(Action action, std::span<const Operand> sources,
                          std::span<const Operand> destinations) {
  Operands& operands = program_.operands;
  program_.steps.push_back({.action = action,
                            .sources = static_cast<uint16_t>(sources.size()),
                            .destinations = static_cast<uint16_t>(destinations.size()),
                            .first_operand = static_cast<uint32_t>(operands.size()),
                            .span = {},
                            .limit = limit_});
  operands.insert(operands.end(), sources.begin(), sources.end());
  operands.insert(operands.end(), destinations.begin(), destinations.end());
  return program_.steps.back();
}

} // namespace collgpu::hier
