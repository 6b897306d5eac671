#include "engine/lowering.h"

#include <algorithm>
#include <limits>

namespace collgpu::engine {
namespace {

using hier::Action;
using hier::Buffer;

static_assert(hier::kPhases == kernels::kStampsPerRound);
static_assert(hier::kWordsPerStep == kernels::kInstructionWords + 1);
static_assert(hier::kPacketGranule == kernels::kRowBytes);

struct Grid {
  uint32_t tile;
  unsigned blocks;
};

/// For moves with `operands` in all, of which the longest has `bytes`.
Grid grid_for(uint64_t bytes, uint64_t operands, const Bindings& bindings) {
  uint64_t blocks = bindings.wave_blocks;
  uint64_t tile = operands < 8 ? 32 * hier::KiB : 16 * hier::KiB;
  if (bindings.queues_blocks && bytes * operands >= 512 * hier::MiB) {
    // Some multiprocessors are nearer to memory than others, and so get through more blocks.
    blocks = std::numeric_limits<decltype(kernels::LaunchHeader::channels)>::max();
  } else {
    // Small waves are spread thinly, since a block has little bandwidth of its own. Long ones take
    // whole rounds of all the blocks.
    const uint64_t spread = bytes <= 4 * hier::MiB ? std::min<uint64_t>(blocks, 128) : blocks;
    const uint64_t tiles = hier::round_up(hier::divide_up(bytes, 64 * hier::KiB), spread);
    tile =
        hier::round_up(hier::divide_up(bytes, tiles), kernels::slice_bytes(kernels::Opcode::copy));
  }
  return {static_cast<uint32_t>(tile),
          static_cast<unsigned>(std::min(hier::divide_up(bytes, tile), blocks))};
}

void launch(kernels::LaunchWriter& writer, uint64_t channel, const Bindings& bindings,
            device::Queue& queue) {
  const uint64_t counters =
      bindings.ranks[bindings.me].device_scratch + DeviceScratch::kCountersOffset;
  writer.end(counters + channel * sizeof(uint32_t), bindings.results_are_local);
  queue.launch(writer);
}

/// Whether they suit the copy kernel, and are long enough to make up for its later end.
bool are_long_copies(const Wave& wave, std::span<const hier::Step* const> moves,
                     const Bindings& bindings) {
  constexpr uint64_t kLeastBytes = 32 * hier::MiB;
  uint64_t bytes = 0;
  for (const hier::Step* move : moves) {
    const auto operands = wave.program.operands_of(*move);
    if (operands.size() != 2 || !in_message(operands[0].buffer) ||
        !in_message(operands[1].buffer)) {
      return false;
    }
    bytes += bindings.length_of(*move, wave.tiling, wave.tile);
  }
  // It copies every byte, so it would overwrite a type's padding.
  return bytes >= kLeastBytes && gap_in(bindings.call->reduction.type).bytes == 0;
}

} // namespace

Wave Wave::at(const hier::Tiling& tiling, const hier::Program& program, size_t first,
              uint64_t tile) {
  const auto rest = std::span(program.steps).subspan(first);
  const auto end =
      std::find_if(rest.begin(), rest.end(), [](auto& step) { return !in_wave(step.action); });
  return {tiling, program, {rest.begin(), end}, tile};
}

bool fits_kernel(const hier::Program& program) {
  return program.steps.size() * hier::kWordsPerStep + program.operands.size() <=
         kernels::Launch::kCapacity;
}

void Lowering::launch_program(const hier::Plan& plan, unsigned index, const Bindings& bindings,
                              device::Queue& queue) {
  const hier::Tiling& tiling = plan.tiling;
  const hier::Program& program = plan.programs[index];
  const bool packets = std::any_of(program.operands.begin(), program.operands.end(),
                                   [](auto& operand) { return operand.buffer == Buffer::packets; });
  const uint64_t stride = packets ? 2 * hier::channel_share(Buffer::packets, tiling.channels)
                                  : hier::channel_share(Buffer::device_scratch, tiling.channels);
  kernels::LaunchWriter writer;
  writer.begin(bindings.call->reduction, tiling.bytes, static_cast<uint32_t>(tiling.tile),
               tiling.channels, index, static_cast<unsigned>(plan.programs.size()));
  writer.use_scratch(static_cast<uint32_t>(stride), bindings.stamp, packets);

  for (const hier::Step& step : program.steps) {
    operands_.clear();
    if (step.action == Action::move) {
      for (const hier::Operand& operand : program.operands_of(step)) {
        operands_.push_back(bindings.address(operand, step.span, tiling, 0, true) +
                            (in_message(operand.buffer) ? 0 : kernels::kInScratch));
      }
      const uint64_t end =
          step.limit.kind == hier::Limit::block ? bindings.bytes_of(step.limit.of) : tiling.bytes;
      writer.add_move(static_cast<uint32_t>(step.span.length),
                      static_cast<int64_t>(end - step.span.start), step.sources, operands_);
    } else if (step.action == Action::join) {
      writer.add_barrier();
    } else {
      // A flag lies with the rank that waits, since polling across a link is slow.
      const bool signals = step.action == Action::signal;
      for (const hier::Operand& peer : program.operands_of(step)) {
        operands_.push_back(bindings.ranks[signals ? peer.owner : bindings.me].device_scratch +
                            (signals ? bindings.me : peer.owner) * sizeof(uint32_t));
      }
      writer.add_flags(signals ? kernels::Opcode::signal : kernels::Opcode::wait, step.phase,
                       operands_);
    }
  }
  // Ranks under MPS share the multiprocessors only if their blocks are alike. Otherwise one rank's
  // small blocks can keep out the large ones that they wait for.
  if (tiling.channels * static_cast<int>(kernels::kBlocksPerMultiprocessor) >
      bindings.resident_blocks) {
    writer.use_all_threads();
  }
  launch(writer, index, bindings, queue);
}

void Lowering::locate_operands(const Wave& wave, const hier::Step& move, const Bindings& bindings) {
  operands_.clear();
  for (const hier::Operand& operand : wave.program.operands_of(move)) {
    operands_.push_back(bindings.address(operand, move.span, wave.tiling, wave.tile, true));
  }
}

bool Lowering::launch_gated(const Wave& wave, const Bindings& bindings, device::Queue& queue) {
  const auto length_of = [&](const hier::Step& move) {
    return bindings.length_of(move, wave.tiling, wave.tile);
  };
  const uint64_t longest = length_of(*std::ranges::max_element(wave.steps, {}, length_of));
  const auto tile = static_cast<uint32_t>(hier::round_up(longest, kernels::kRowBytes));
  kernels::LaunchWriter writer;
  writer.begin(bindings.call->reduction, longest, tile, 1);
  writer.add_gate();
  for (const hier::Step& move : wave.steps) {
    if (length_of(move) == 0) {
      continue;
    }
    locate_operands(wave, move, bindings);
    if (!writer.has_room(operands_.size())) {
      return false;
    }
    writer.add_move(tile, static_cast<int64_t>(length_of(move)), move.sources, operands_);
  }
  queue.set_gate(kernels::Gate::closed);
  queue.launch(writer);
  return true;
}

void Lowering::launch_wave(const Wave& wave, std::span<const hier::Step* const> moves,
                           const Bindings& bindings, device::Queue& queue) {
  if (bindings.queues_blocks && are_long_copies(wave, moves, bindings)) {
    launch_copies(wave, moves, bindings, queue);
  } else {
    launch_moves(wave, moves, bindings, queue);
  }
}

void Lowering::launch_copies(const Wave& wave, std::span<const hier::Step* const> moves,
                             const Bindings& bindings, device::Queue& queue) {
  while (!moves.empty()) {
    kernels::Copies copies{};
    for (; !moves.empty() && copies.count < kernels::Copies::kCapacity; moves = moves.subspan(1)) {
      locate_operands(wave, *moves.front(), bindings);
      copies.add(operands_[1], operands_[0],
                 bindings.length_of(*moves.front(), wave.tiling, wave.tile));
    }
    queue.launch(copies);
  }
}

void Lowering::launch_moves(const Wave& wave, std::span<const hier::Step* const> moves,
                            const Bindings& bindings, device::Queue& queue) {
  const auto length_of = [&](const hier::Step* move) {
    return bindings.length_of(*move, wave.tiling, wave.tile);
  };
  uint64_t longest = 0;
  uint64_t operands = 0;
  for (const hier::Step* move : moves) {
    operands += wave.program.operands_of(*move).size();
    longest = std::max(longest, length_of(move));
  }
  const auto [part, blocks] = grid_for(longest, operands, bindings);
  kernels::LaunchWriter writer;
  writer.begin(bindings.call->reduction, longest, part, blocks);
  // Memory is about 10% quicker when a block takes long moves a few at a time.
  const size_t side_by_side = part >= 32 * hier::KiB ? 8 : moves.size();
  for (size_t added = 0; const hier::Step* move : moves) {
    if (added++ % side_by_side == 0) {
      writer.add_barrier();
    }
    locate_operands(wave, *move, bindings);
    if (!writer.has_room(operands_.size())) {
      launch(writer, wave.channel(), bindings, queue);
      writer.begin(bindings.call->reduction, longest, part, blocks);
    }
    writer.add_move(part, static_cast<int64_t>(length_of(move)), move->sources, operands_);
  }
  launch(writer, wave.channel(), bindings, queue);
}

} // namespace collgpu::engine
