#include "kernels/launch_writer.h"

#include <algorithm>
#include <array>
#include <type_traits>

namespace collgpu::kernels {
namespace {

struct Kernel {
  size_t access_bytes;
  bool shifts;
  bool packets;
  bool pairs;
};

#define COLLGPU_DESCRIBE(NAME, ACCESS, PACKETS, PAIRS)                                             \
  Kernel{sizeof(ACCESS), std::is_same_v<ACCESS, Shifted>, PACKETS, PAIRS},
#define COLLGPU_NAME(NAME, ACCESS, PACKETS, PAIRS) #NAME,
constexpr std::array kKernels{COLLGPU_KERNELS(COLLGPU_DESCRIBE)};
constexpr std::array kNames{COLLGPU_KERNELS(COLLGPU_NAME) "collgpu_pack", "collgpu_copy"};

Opcode opcode_for(std::span<const uint64_t> sources, std::span<const uint64_t> destinations,
                  bool packets) {
  const auto all_in = [](std::span<const uint64_t> operands, bool scratch) {
    return std::all_of(operands.begin(), operands.end(),
                       [&](uint64_t operand) { return (operand >= kInScratch) == scratch; });
  };
  if (sources.size() == 1 && !packets) {
    return Opcode::copy;
  }
  if (sources.size() == 1 && all_in(sources, false) && all_in(destinations, true)) {
    return Opcode::push;
  }
  return all_in(sources, packets) && all_in(destinations, false) ? Opcode::gather : Opcode::reduce;
}

} // namespace

std::span<const char* const> kernel_names() { return kNames; }
size_t pack_kernel() { return kKernels.size(); }
size_t copy_kernel() { return kKernels.size() + 1; }

void LaunchWriter::begin(Reduction reduction, uint64_t bytes, uint32_t tile, unsigned channels,
                         unsigned first_channel, unsigned channel_step) {
  LaunchHeader& header = launch_.header;
  header = {};
  header.bytes = bytes;
  header.tile = tile;
  header.reduction = static_cast<uint8_t>(code_of(reduction));
  header.element_bytes = static_cast<uint8_t>(size_of(reduction.type));
  const bool real = reduction.type == Type::float32 || reduction.type == Type::float64;
  header.real_sum_bytes = real && reduction.op == Operator::sum ? header.element_bytes : 0;
  if (reduction.op == Operator::none) { // With one source nothing is added, so take the short way.
    header.real_sum_bytes = sizeof(float);
  }
  const Gap gap = gap_in(reduction.type);
  for (unsigned at = gap.start; gap.bytes != 0 && at < kVectorBytes; at += header.element_bytes) {
    header.gaps |= ((1U << gap.bytes) - 1) << at;
  }
  gap_bytes_ = gap.bytes;
  pairs_ = is_pair(reduction.type);
  header.channels = static_cast<uint16_t>(channels);
  header.first_channel = static_cast<uint16_t>(first_channel);
  header.channel_step = static_cast<uint16_t>(channel_step);
  blocks_ = (channels - first_channel + channel_step - 1) / channel_step;
  open_ = kClosed;
  warps_ = 1;
  alignment_bits_ = 0;
  can_shift_ = header.element_bytes <= kEdgeBytes;
  packets_ = false;
  only_copies_ = true;
  copied_ = 0;
}

void LaunchWriter::use_scratch(uint32_t stride, uint32_t stamp, bool packets) {
  launch_.header.scratch_stride = stride;
  launch_.header.stamp = stamp;
  packets_ = packets;
}

void LaunchWriter::add_move(uint32_t length, int64_t extent, size_t sources,
                            std::span<const uint64_t> operands) {
  Word* program = launch_.program;
  const Opcode opcode = opcode_for(operands.first(sources), operands.subspan(sources), packets_);
  if (open_ == kClosed || program[open_].shape.opcode != opcode ||
      program[open_].shape.sources != sources ||
      program[open_].shape.item_words != 1 + operands.size() ||
      program[open_ + 1].size.length != length) {
    open_ = add_instruction(opcode, sources, 1 + operands.size(), length);
  }
  const unsigned count = ++program[open_].shape.count;
  program[open_ + 1].size.reciprocal = reciprocal_of(count);
  const auto used = static_cast<unsigned>(std::min<uint64_t>(length, launch_.header.bytes));
  warps_ = std::max(warps_, count * ((used + slice_bytes(opcode) - 1) / slice_bytes(opcode)));

  only_copies_ &= opcode == Opcode::copy;
  copied_ += std::max<int64_t>(extent, 0);
  add_word(static_cast<uint64_t>(extent));
  alignment_bits_ |= length | static_cast<uint64_t>(extent);
  for (const uint64_t operand : operands) {
    add_word(operand);
    alignment_bits_ |= operand;
  }
  const uint64_t leader = operands[sources];
  can_shift_ &= (leader & (launch_.header.element_bytes - 1U)) == 0;
  for (const uint64_t destination : operands.subspan(sources)) {
    can_shift_ &= (destination - leader) % kVectorBytes == 0;
  }
}

void LaunchWriter::add_flags(Opcode opcode, uint32_t phase, std::span<const uint64_t> flags) {
  const auto count = static_cast<uint16_t>(flags.size());
  launch_.program[add_instruction(opcode, 0, 1, phase)].shape.count = count;
  for (const uint64_t flag : flags) {
    add_word(flag);
  }
  warps_ = std::max(warps_, (count + kWarp - 1) / kWarp);
  open_ = kClosed;
}

size_t LaunchWriter::kernel() const {
  // Shifting takes longer to start than narrow accesses do, but then copies up to 10% faster.
  constexpr uint64_t kLongCopyBytes = 16 << 20;
  const bool shuns_narrow = can_shift_ && only_copies_ && !pairs_ && copied_ >= kLongCopyBytes;
  const auto has_access_for = [&](Kernel kernel) {
    if (kernel.shifts) {
      return can_shift_;
    }
    if (shuns_narrow && kernel.access_bytes < kVectorBytes) {
      return false;
    }
    // A vector is stored round its gaps, but a narrower access is either all gap or none.
    const uint64_t gap = kernel.access_bytes < kVectorBytes ? gap_bytes_ : 0;
    return ((alignment_bits_ | gap) & (kernel.access_bytes - 1)) == 0;
  };
  const auto suits = [&](Kernel kernel) {
    return kernel.packets == packets_ && kernel.pairs == pairs_ && has_access_for(kernel);
  };
  return static_cast<size_t>(std::find_if(kKernels.begin(), kKernels.end(), suits) -
                             kKernels.begin());
}

unsigned LaunchWriter::threads_for(size_t kernel) const {
  const unsigned for_edges = kKernels[kernel].shifts ? 1 : 0;
  return std::min((warps_ + for_edges) * kWarp, kMaxThreads);
}

unsigned LaunchWriter::add_instruction(Opcode opcode, size_t sources, size_t item_words,
                                       uint32_t length) {
  const unsigned at = launch_.header.words;
  launch_.program[at].shape = {opcode, 0, static_cast<uint16_t>(sources),
                               static_cast<uint16_t>(item_words)};
  launch_.program[at + 1].size = {length, 0};
  launch_.header.words += kInstructionWords;
  return at;
}

} // namespace collgpu::kernels
