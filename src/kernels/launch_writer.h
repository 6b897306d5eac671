// Encodes a launch, and works out which kernel it needs and with how many threads.
#pragma once

#include "kernels/launch.h"

#include <cstddef>
#include <span>

namespace collgpu::kernels {

std::span<const char* const> kernel_names();
/// Indices into those.
size_t pack_kernel();
size_t copy_kernel();
/// The compiled kernels, as a fat binary.
const void* kernel_image();

class LaunchWriter {
public:
  /// The channels will take turns on the tiles of `bytes`. See LaunchHeader.
  void begin(Reduction reduction, uint64_t bytes, uint32_t tile, unsigned channels,
             unsigned first_channel = 0, unsigned channel_step = 1);
  /// See Ending.
  void end(uint64_t counter, bool results_are_local) {
    launch_.header.ending.counter = counter;
    launch_.header.ending.results_are_local = results_are_local;
  }
  /// For launches with scratch operands: see LaunchHeader.
  void use_scratch(uint32_t stride, uint32_t stamp, bool packets);

  [[nodiscard]] bool has_room(size_t operands) const {
    return launch_.header.words + kInstructionWords + 1 + operands <= Launch::kCapacity;
  }
  /// Runs beside the previous move if it has the same shape and no barrier lies between them.
  void add_move(uint32_t length, int64_t extent, size_t sources,
                std::span<const uint64_t> operands);
  void add_flags(Opcode opcode, uint32_t phase, std::span<const uint64_t> flags);
  /// For a launch of one block and one tile, whose results must not count as local.
  void add_gate() { add_flags(Opcode::gate, 0, {}); }
  void use_all_threads() { warps_ = kMaxThreads / kWarp; }
  void add_barrier() { open_ = kClosed; }

  [[nodiscard]] Launch& launch() { return launch_; }
  [[nodiscard]] size_t launch_bytes() const {
    return offsetof(Launch, program) + launch_.header.words * sizeof(Word);
  }
  /// An index into kernel_names().
  [[nodiscard]] size_t kernel() const;
  [[nodiscard]] unsigned blocks() const { return blocks_; }
  [[nodiscard]] unsigned threads_for(size_t kernel) const;

private:
  static constexpr unsigned kClosed = Launch::kCapacity;

  unsigned add_instruction(Opcode opcode, size_t sources, size_t item_words, uint32_t length);
  void add_word(uint64_t value) { launch_.program[launch_.header.words++].value = value; }

  Launch launch_; ///< Only the words in use are written.
  unsigned blocks_ = 0;
  unsigned open_ = kClosed;     ///< The instruction that takes further moves.
  unsigned warps_ = 0;          ///< That the widest instruction can keep busy.
  uint64_t alignment_bits_ = 0; ///< Of every address and length.
  unsigned gap_bytes_ = 0;
  bool can_shift_ = false; ///< See Shifted.
  bool only_copies_ = true;
  uint64_t copied_ = 0; ///< Bytes, by all the moves together.
  bool packets_ = false;
  bool pairs_ = false;
};

} // namespace collgpu::kernels
