#include "engine/process.h"

#include <algorithm>

namespace collgpu::engine {

const Segment& Workspace::scratch() {
  if (scratch_ == nullptr) {
    scratch_ = &segments_.create(kScratchBytes);
  }
  return *scratch_;
}

void Workspace::hand_to(const std::shared_ptr<const ControlBlock>& control, const Waiter& waiter) {
  if (control == last_user_) {
    return;
  }
  if (last_user_) {
    waiter.until("the previous call to end on the other ranks",
                 [&] { return last_user_->all_finished(last_call_) || last_user_->has_failed(); });
  }
  last_user_ = control;
  last_call_ = 0;
}

ucx::Worker& Process::worker() {
  const std::scoped_lock lock(mutex_);
  if (!worker_) {
    worker_ = std::make_unique<ucx::Worker>();
    environment_.request_progress();
  }
  return *worker_;
}

Lease<Workspace> Process::lease_workspace() {
  const std::scoped_lock lock(mutex_);
  for (Workspace& workspace : workspaces_) {
    if (workspace.try_take()) {
      return Lease<Workspace>(&workspace);
    }
  }
  workspaces_.emplace_back(segments_, static_cast<int>(workspaces_.size())).try_take();
  return Lease<Workspace>(&workspaces_.back());
}

Lease<Process::Scratch> Process::lease_device_scratch(const std::shared_ptr<device::Gpu>& gpu,
                                                      device::Queue& queue, const Waiter& waiter) {
  try {
    {
      const std::scoped_lock lock(mutex_);
      if (!scratch_) {
        scratch_ = std::make_unique<Scratch>(segments_);
      }
    }
    Lease<Scratch> lease(scratch_->try_take() ? scratch_.get() : nullptr);
    return lease && lease->prepare(gpu, queue, waiter) ? std::move(lease) : nullptr;
  } catch (const PeerFailed&) {
    throw;
  } catch (const std::runtime_error& error) {
    notice("no-device-scratch", error.what());
    return nullptr;
  }
}

void Process::notice(const char* topic, const std::string& cause) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::find(noticed_.begin(), noticed_.end(), topic) != noticed_.end()) {
      return;
    }
    noticed_.emplace_back(topic);
  }
  environment_.notice(topic, cause);
}

unsigned Process::progress() { return worker_->progress(); }

} // namespace collgpu::engine
