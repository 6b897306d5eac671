// What the ranks of a node tell each other about a call, and what follows from it.
#pragma once

#include "engine/call.h"
#include "engine/control_block.h"
#include "engine/export_table.h"

namespace collgpu::engine {

struct CheckIn {
  uint64_t bytes = 0;
  /// Of the input and the output. A call that `is_enclosed` has its input here instead.
  std::array<Exported, 2> places{};
  int host_scratch_id = 0;
  uint32_t scratch_generation = 0; ///< Zero unless the rank can use kernels on all its data.
  uint32_t stamp = 0;
  uint32_t gpu_key = 0; ///< Zero if the call shows no GPU.
  int root = 0;
  uint16_t detours = 0; ///< See Crowding.
  kernels::Reduction reduction{};
  hier::Collective collective{};
  bool under_mps : 1 = false;
  bool has_device_buffer : 1 = false;
  bool lacks_input : 1 = false; ///< It has none that a peer would map.
  bool lacks_output : 1 = false;
  bool forbids_mapping : 1 = false; ///< Peers could not find the data in its buffers.
  bool packs : 1 = false;
  bool is_regular : 1 = false;
  bool in_place : 1 = false;
  bool has_drained : 1 = false; ///< Its default stream.

  [[nodiscard]] const Exported& exported(hier::Buffer buffer) const {
    return places[static_cast<size_t>(buffer)];
  }
  [[nodiscard]] bool lacks(hier::Buffer buffer) const {
    return buffer == hier::Buffer::input ? lacks_input : lacks_output;
  }
};
static_assert(ControlBlock::fits_one_line<CheckIn>());

/// Applications sum scalars on the host between their calls on device arrays. Those travel with the
/// check-in, since a second exchange between the cores would double their time.
bool is_enclosed(const Call& call);
/// Does the work of such a call, in the order of the ranks.
void reduce_enclosed(const Call& call, std::span<const CheckIn> check_ins);

/// Throws if what `from` sends does not suit its place at `to`.
void require_room(const hier::Shape& shape, int from, int to, uint64_t sent, uint64_t room);
/// Throws if the lengths that one rank gives for its input and its output do not agree.
void check_lengths(const Call& call, int rank);

/// The same on all ranks of the node.
struct NodeCall {
  /// Throws if the ranks disagree.
  NodeCall(const Call& mine, std::span<const CheckIn> check_ins);

  /// `kept` is what the node's ranks can do at all.
  [[nodiscard]] hier::Mapping mapping(hier::Mapping kept, bool shares_gpus) const;

  hier::Shape shape;
  hier::CallFacts facts; ///< Without regard to the GPUs' links, so far.
  bool all_use_kernels = true;
  /// The best that the ranks' inputs, and their outputs, allow.
  std::array<hier::Mapping, 2> mappings{hier::Mapping::reused, hier::Mapping::reused};
  bool all_regular = true;
  // See Crowding.
  uint16_t detours_asked_for = 0;
  bool may_detour = false;
  bool makes_detour = false;
};

} // namespace collgpu::engine
