// How a failure on one rank becomes an error on all.
#pragma once

#include "coll_gpu/hotline.h"
#include "engine/wait.h"

namespace collgpu::component {

/// Once a rank has heard a communicator's alarm, all its calls there give an error.
///
/// The engine's ranks stop at that. Ranks inside Open MPI's collective cannot, so a rank whose GPU
/// has failed must still join them, with whatever data it has. It does so only when all have
/// answered the alarm, so that none takes the result for right.
class Alarm {
public:
  Alarm(Hotline& hotline, MPI_Comm comm)
      : hotline_(hotline), comm_(comm), standing_(hotline.standing_of(comm)) {}

  /// An MPI status.
  [[nodiscard]] const std::atomic<int>& error() const { return standing_.error; }

  // Both call MPI. They throw if some rank cannot be told.

  /// After a failure in the engine. It waits a moment, since the application may not call MPI
  /// again.
  void raise(const engine::Waiter& waiter);
  /// Before joining Open MPI's collective.
  void raise_until_heard(int error, const engine::Waiter& waiter);

private:
  const Inquiry& inquire(int error);

  Hotline& hotline_;
  MPI_Comm comm_;
  Standing& standing_;
  std::once_flag raised_;
  std::shared_ptr<const Inquiry> inquiry_;
};

} // namespace collgpu::component
