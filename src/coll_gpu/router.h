// Sends each of a communicator's calls down one of three paths: the engine, staging or stock.
#pragma once

#include "coll_gpu/ompi_glue.h"
#include "coll_gpu/report.h"
#include "engine/communicator.h"
#include "engine/wake_schedule.h"

namespace collgpu::component {

struct Arguments {
  const void* send;
  void* receive;
  int count;
  MPI_Datatype type;
  MPI_Op op;
};

/// All ranks must take the engine or none, yet each knows only its own buffers. So a communicator
/// starts dormant, where every rank ends up in the stock collective, and wakes by a vote.
class Router final : private engine::Bootstrap {
public:
  Router(engine::Process& process, collgpu_module* module, MPI_Comm comm);

  /// Gives an MPI status, or throws. Describes the path taken unless `path` is null.
  int allreduce(const Arguments& arguments, Path* path);

private:
  enum class Mode { dormant, awake, refused };

  [[nodiscard]] int rank() const override;
  [[nodiscard]] int size() const override;
  void allgather(const void* mine, size_t bytes, void* all) override;

  void vote(const device::Pointer& buffer);
  int stage(const Arguments& arguments, const char* reason, Path* path);
  int delegate(const Arguments& arguments, const collgpu_combiner* combiner = nullptr);
  int pass_on(const Arguments& arguments, Path* path);

  engine::Process& process_;
  collgpu_module* module_;
  MPI_Comm comm_;
  bool is_inter_ = false;
  Mode mode_ = Mode::dormant;
  hier::Forced algorithm_;
  bool wants_engine_;
  bool delegating_ = false;
  engine::WakeSchedule schedule_;
  std::unique_ptr<engine::Communicator> engine_;
  // The last call's description. A handle that is freed and reused had none, and has none again.
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  MPI_Op op_ = MPI_OP_NULL;
  std::optional<kernels::Reduction> reduction_;
};

} // namespace collgpu::component
