#include "engine/process.h"

#include "engine/site.h"

#include <algorithm>
#include <cstdlib>

namespace collgpu::engine {

const Segment& Workspace::scratch() {
  if (scratch_ == nullptr) {
    scratch_ = &segments_.create(kScratchBytes);
  }
  return *scratch_;
}

void Workspace::hand_to(const std::shared_ptr<ControlBlock>& control, const Waiter& waiter) {
  if (control == last_user_) {
    return;
  }
  if (last_user_) {
    waiter.until("the previous call to end on the other ranks", [&] {
      if (last_user_->all_finished(last_call_) || last_user_->has_failed()) {
        return true;
      }
      last_user_->check_presence();
      return false;
    });
  }
  last_user_ = control;
  last_call_ = 0;
}

const hier::Topology& Process::topology() {
  std::call_once(discovered_, [&] {
    const Settings& settings = environment_.settings;
    topology_ = settings.topology ? *settings.topology : discover_machine().topology();
    if (!settings.nics.empty()) {
      topology_.keep_nics(settings.nics);
    }
  });
  return topology_;
}

int Process::presence_id() {
  const std::scoped_lock lock(mutex_);
  if (presence_ == nullptr) {
    presence_ = &segments_.create(1);
  }
  return presence_->id();
}

ucx::Worker& Process::worker(const device::Gpu* gpu) {
  const hier::Topology& node = topology();
  const std::scoped_lock lock(mutex_);
  if (!worker_) {
    // The user's word to UCX stands, unless there is one to us.
    std::vector<std::string> nics = environment_.settings.nics;
    const std::optional<int> index =
        gpu != nullptr ? node.find_gpu(gpu->bus_id().data()) : std::nullopt;
    if (index && (!nics.empty() || std::getenv("UCX_NET_DEVICES") == nullptr)) {
      nics = node.nic_names_of(*index);
    }
    worker_ = std::make_unique<ucx::Worker>(nics);
    has_worker_ = true;
    environment_.request_progress();
  }
  return *worker_;
}

void Process::register_with_network(DeviceScratch& scratch) {
  if (std::exchange(scratch.tried_registration, true)) {
    return;
  }
  const device::Gpu& gpu = *scratch.gpu();
  const std::string cause = failure_of([&] {
    const device::ContextScope scope(gpu.context());
    const GpuDirectVerdict verdict =
        judge_gpudirect(topology(), topology().find_gpu(gpu.bus_id().data()),
                        environment_.settings.gpudirect_distance);
    if (verdict.usable) {
      scratch.registration.emplace(worker(&gpu), device::as_pointer(scratch.address()),
                                   DeviceScratch::kBytes);
    } else if (verdict.curable) {
      throw std::runtime_error(verdict.obstacle);
    }
  });
  if (!cause.empty()) {
    notice("no-gpudirect", cause);
  }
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

Lease<Process::Scratch> Process::lease_existing_device_scratch() {
  const std::scoped_lock lock(mutex_);
  Lease<Scratch> lease(scratch_ && scratch_->try_take() ? scratch_.get() : nullptr);
  return lease && lease->address() != 0 && lease->gpu()->alive() ? std::move(lease) : nullptr;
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

unsigned Process::progress() {
  const Background::Visit visit(background_);
  std::optional<device::ContextScope> scope;
  if (CUcontext context = context_of_messages) {
    failure_of([&] { scope.emplace(context); }); // The call itself will meet the cause.
  }
  return has_worker_ ? worker_->progress() : 0;
}

} // namespace collgpu::engine
