// Tells the user which ranks a call has long been waiting for. The call goes on waiting.
#pragma once

#include "coll_gpu/hotline.h"

namespace collgpu::component {

class Watchdog {
  struct OpenCall;

public:
  Watchdog(Hotline& hotline, int seconds) : hotline_(hotline), seconds_(seconds) {}

  struct Close {
    Watchdog* watchdog;
    void operator()(OpenCall* call) const;
  };
  /// The call is watched while this exists. It must not outlive the communicator.
  using Watch = std::unique_ptr<OpenCall, Close>;

  Watch watch(MPI_Comm comm, collgpu_kind kind, collgpu_form form);
  /// Within MPI, now and then.
  void look();

private:
  struct OpenCall {
    MPI_Comm comm;
    Standing& standing;
    collgpu_kind kind;
    collgpu_form form;
    uint64_t number;
    engine::Deadline deadline; ///< For the call, and then for the answers.
    std::shared_ptr<const Inquiry> inquiry = nullptr;
  };

  void tell(const OpenCall& call) const;

  Hotline& hotline_;
  int seconds_;
  std::mutex mutex_;
  std::set<OpenCall*> calls_;
};

} // namespace collgpu::component
