// What `collgpu bench` is asked to time.
#pragma once

#include "tools/application.h"
#include "tools/collectives.h"
#include "tools/timing.h"
#include "tools/workload.h"

#include <optional>

namespace collgpu::tools {

/// What a job with host buffers does before it is timed.
enum class Prelude { none, cuda, device_call };

/// Which buffers a call gets.
enum class Buffers { same, rotating, fresh };

struct BenchOptions {
  std::vector<uint64_t> sizes;
  std::vector<std::string> rivals; ///< See communicator_for.
  std::span<const Collective> collectives = tools::collectives().first(1);
  Form form = Form::blocking;
  const Element* element = elements().data();
  const Operation* operation = operations().data();
  Memory memory = Memory::device;
  std::optional<Memory> receive_memory;
  Buffers buffers = Buffers::same;
  Prelude prelude = Prelude::none;
  std::optional<uint64_t> device; ///< Otherwise local ranks take the GPUs in turn.
  uint64_t offset = 0;
  uint64_t busy_microseconds = 0; ///< Of each block of a kernel that fills the GPU.
  Sampling sampling;
  bool in_place = false;
  bool subarrays = false;
  bool kernel_between = false;
  bool first_call = false;
  bool overlap = false;
  bool by_hand = false;
  bool nccl = false;
  bool csv = false;
  bool progress = false;
  std::string cases_file;
};

/// One for each line of the `--cases` file, or else one. Gives none, and the text in `help`, if the
/// user asked for that.
std::vector<BenchOptions> parse_bench_options(int argc, char** argv, std::string& help);

} // namespace collgpu::tools
