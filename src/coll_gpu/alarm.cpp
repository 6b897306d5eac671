#include "coll_gpu/alarm.h"

namespace collgpu::component {

void Alarm::raise(const engine::Waiter& waiter) {
  const Inquiry& inquiry = inquire(MPI_ERR_OTHER);
  const engine::Deadline deadline(std::chrono::seconds(2));
  waiter.patiently_until([&] { return inquiry.unanswered == 0 || deadline.passed(); });
}

void Alarm::raise_until_heard(int error, const engine::Waiter& waiter) {
  const Inquiry& inquiry = inquire(error);
  waiter.patiently_until([&] { return inquiry.unanswered == 0; });
}

const Inquiry& Alarm::inquire(int error) {
  std::call_once(raised_, [&] {
    hotline_.take_on(comm_, standing_, error);
    inquiry_ = hotline_.ask(comm_, {.error = error});
  });
  if (!inquiry_->reaches_all) {
    throw std::runtime_error(
        "the communicator comes from an MPI session, or has processes of another job");
  }
  return *inquiry_;
}

} // namespace collgpu::component
