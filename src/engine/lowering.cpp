#include "engine/lowering.h"

#include <algorithm>

namespace collgpu::engine {
namespace {

using hier::Action;
using hier::Buffer;

static_assert(hier::kPhases == kernels::kStampsPerRound);
static_assert(hier::kWordsPerStep == kernels::kInstructionWords + 1);
static_assert(hier::kPacketGranule == kernels::kRowBytes);

/// Small waves are spread thinly, since a block has little bandwidth of its own. Long ones take
/// whole rounds of all the blocks.
uint32_t wave_tile(uint64_t bytes, uint64_t blocks) {
  constexpr uint64_t kGranule = kernels::slice_bytes(kernels::Opcode::copy);
  constexpr uint64_t kLargest = 64 * hier::KiB;
  const uint64_t spread = bytes <= 4 * hier::MiB ? std::min<uint64_t>(blocks, 128) : blocks;
  const uint64_t tiles = hier::round_up(hier::divide_up(bytes, kLargest), spread);
  return static_cast<uint32_t>(hier::round_up(hier::divide_up(bytes, tiles), kGranule));
}

void launch(kernels::LaunchWriter& writer, uint64_t channel, const Bindings& bindings,
            device::Queue& queue) {
  const uint64_t counters =
      bindings.ranks[bindings.me].device_scratch + DeviceScratch::kCountersOffset;
  writer.end(counters + channel * sizeof(uint32_t), bindings.results_are_local);
  queue.launch(writer, bindings.follows_default_stream);
}

} // namespace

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

void Lowering::launch_wave(const Wave& wave, std::span<const hier::Step* const> moves,
                           const Bindings& bindings, device::Queue& queue) {
  const auto length_of = [&](const hier::Step* move) {
    return bindings.length_of(*move, wave.tiling, wave.tile);
  };
  uint64_t longest = 0;
  for (const hier::Step* move : moves) {
    longest = std::max(longest, length_of(move));
  }
  const uint32_t part = wave_tile(longest, bindings.wave_blocks);
  const auto blocks = static_cast<unsigned>(
      std::min<uint64_t>(hier::divide_up(longest, part), bindings.wave_blocks));

  kernels::LaunchWriter writer;
  writer.begin(bindings.call->reduction, longest, part, blocks);
  // Memory is about 10% quicker when a block takes long moves a few at a time.
  const size_t side_by_side = part >= 32 * hier::KiB ? 8 : moves.size();
  for (size_t added = 0; const hier::Step* move : moves) {
    if (added++ % side_by_side == 0) {
      writer.add_barrier();
    }
    operands_.clear();
    for (const hier::Operand& operand : wave.program.operands_of(*move)) {
      operands_.push_back(bindings.address(operand, move->span, wave.tiling, wave.tile, true));
    }
    if (!writer.has_room(operands_.size())) {
      launch(writer, wave.channel(), bindings, queue);
      writer.begin(bindings.call->reduction, longest, part, blocks);
    }
    writer.add_move(part, static_cast<int64_t>(length_of(move)), move->sources, operands_);
  }
  launch(writer, wave.channel(), bindings, queue);
}

} // namespace collgpu::engine
