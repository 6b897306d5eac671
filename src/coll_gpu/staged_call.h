// A call with stand-ins on the host for its device buffers.
#pragma once

#include "coll_gpu/reading.h"
#include "engine/default_streams.h"
#include "engine/staging.h"

#include <cstdlib>

namespace collgpu::component {

class StagedCall {
public:
  /// `reading` must have layouts, and outlive this.
  StagedCall(engine::Process& process, const collgpu_call& arguments, collgpu_form form,
             const Reading& reading);
  StagedCall(const StagedCall&) = delete;
  StagedCall& operator=(const StagedCall&) = delete;

  [[nodiscard]] const collgpu_call& on_host() const { return on_host_; }
  /// Once the default streams are drained.
  void copy_in(engine::DefaultStreams& default_streams, const engine::Waiter& waiter) const;
  void copy_out(const engine::Waiter& waiter) const;

private:
  /// Open MPI's own operators saturate 8- and 16-bit sums and compare unsigned longs as signed.
  /// Device buffers get the same integers whether they are staged or not.
  struct Combiner : collgpu_combiner {
    kernels::Reduction reduction;

    static void run(const collgpu_combiner* self, const void* in, void* inout, int count);
  };
  struct FreeOp {
    using pointer = MPI_Op;
    void operator()(MPI_Op op) const { std::free(op); }
  };

  engine::Process& process_;
  const Reading& reading_;
  collgpu_call on_host_;
  std::optional<engine::StandIn> send_;
  std::optional<engine::StandIn> receive_;
  Combiner combiner_;
  std::unique_ptr<MPI_Op, FreeOp> op_;
};

} // namespace collgpu::component
