#include "coll_gpu/runtime.h"

#include "coll_gpu/request.h"

#include <cstdio>

namespace collgpu::component {

Runtime::Runtime(Hotline& hotline, const Parameters& parameters)
    : hotline_(hotline), bad_parameter_(parameters.fault),
      process_({
          .settings = parameters.settings,
          .job_ranks_on_node = collgpu_job_ranks_on_node(),
          .progress = collgpu_progress,
          .request_progress = collgpu_request_network_progress,
          .notice = [&hotline](const char* topic,
                               const std::string& cause) { hotline.notice(topic, cause); },
      }) {
  if (parameters.report == 2 || (parameters.report == 1 && collgpu_world_rank() == 0)) {
    report_.emplace();
  }
  if (parameters.watchdog_seconds != 0) {
    watchdog_.emplace(hotline_, parameters.watchdog_seconds);
  }
}

Runtime::~Runtime() {
  if (report_) {
    (void)std::fputs(report_->table(collgpu_world_rank()).c_str(), stderr);
  }
}

void Runtime::add_task(engine::Background::Condition may_start, std::function<void()> work) {
  std::call_once(progress_requested_, collgpu_request_progress);
  process_.background().add(std::move(may_start), std::move(work));
}

void Runtime::hand_in(Request& request) {
  const std::scoped_lock lock(mutex_);
  finished_.push_back(&request);
  any_finished_ = true;
}

int Runtime::progress() {
  process_.background().progress();
  if (!any_finished_.load(std::memory_order_relaxed)) {
    return 0;
  }
  std::vector<Request*> finished;
  {
    const std::scoped_lock lock(mutex_);
    finished.swap(finished_);
    any_finished_ = false;
  }
  for (Request* request : finished) {
    request->complete();
  }
  return static_cast<int>(finished.size());
}

} // namespace collgpu::component
