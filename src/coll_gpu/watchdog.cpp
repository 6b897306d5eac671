#include "coll_gpu/watchdog.h"

#include <bit>

namespace collgpu::component {
namespace {

/// As in "1, 4-7". Empty if there are none.
std::string ranks_with(const Inquiry& inquiry, Inquiry::Answer answer) {
  constexpr size_t kMostLetters = 200;
  const size_t ranks = inquiry.answers.size();
  std::string list;
  for (size_t first = 0; first < ranks; ++first) {
    size_t end = first;
    while (end < ranks && inquiry.answers[end] == answer) {
      ++end;
    }
    if (end == first) {
      continue;
    }
    if (list.size() > kMostLetters) {
      return list + " and more";
    }
    list += (list.empty() ? "" : ", ") + std::to_string(first);
    list += end - first > 1 ? '-' + std::to_string(end - 1) : "";
    first = end;
  }
  return list;
}

} // namespace

// The first rank to ask speaks for those that it asks, so lower ranks get a head start.
Watchdog::Watch Watchdog::watch(MPI_Comm comm, collgpu_kind kind, collgpu_form form) {
  const auto delay = std::chrono::milliseconds(300) *
                     static_cast<int>(std::bit_width(unsigned(collgpu_place_in(comm).rank)));
  Standing& standing = hotline_.standing_of(comm);
  Watch call(new OpenCall{comm, standing, kind, form, ++standing.calls_entered[form],
                          engine::Deadline(std::chrono::seconds(seconds_) + delay)},
             Close{this});
  const std::scoped_lock lock(mutex_);
  calls_.insert(call.get());
  return call;
}

void Watchdog::Close::operator()(OpenCall* call) const {
  const std::scoped_lock lock(watchdog->mutex_);
  watchdog->calls_.erase(call);
  delete call;
}

void Watchdog::look() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(calls_, [&](OpenCall* call) {
    if (call->inquiry) {
      const bool is_over = call->inquiry->unanswered == 0 || call->deadline.passed();
      if (is_over) {
        tell(*call);
      }
      return is_over;
    }
    if (!call->deadline.passed()) {
      return false;
    }
    if (call->standing.call_asked_about[call->form] >= call->number) {
      return true;
    }
    call->inquiry = hotline_.ask(call->comm, {.form = call->form, .call = call->number});
    call->deadline = engine::Deadline(std::chrono::seconds(2));
    return false;
  });
}

void Watchdog::tell(const OpenCall& call) const {
  const std::string elsewhere = ranks_with(*call.inquiry, Inquiry::Answer::not_yet);
  const std::string silent = ranks_with(*call.inquiry, Inquiry::Answer::none);
  std::string text = name_of(call.kind, call.form) + " on rank " +
                     std::to_string(collgpu_place_in(call.comm).rank) + " of " +
                     std::to_string(call.inquiry->answers.size()) + " (world rank " +
                     std::to_string(collgpu_world_rank()) + ") has waited " +
                     std::to_string(seconds_) + " s.";
  text += elsewhere.empty() ? "" : "\n  Not arrived, and in another MPI call: " + elsewhere;
  text += silent.empty() ? "" : "\n  Outside MPI, or lost: " + silent;
  text += elsewhere.empty() && silent.empty() ? "\n  All ranks have arrived." : "";
  collgpu_show_help("watchdog", nullptr, text.c_str());
}

} // namespace collgpu::component
