#include "coll_gpu/persistent.h"

#include <bit>

namespace collgpu::component {

int PersistentCalls::init(const collgpu_call& arguments, MPI_Request* handle) {
  const Reading survey(arguments, stock_.membership(), Detail::memory_kinds);
  const bool takes_engine = survey.suits_engine() && track_.vote(survey);
  if (!takes_engine && !survey.needs_staging(collgpu_persistent)) {
    return stock_.make_request(arguments, collgpu_persistent, handle);
  }
  SideTrack* side = takes_engine ? find_side_track(survey) : nullptr;
  auto owned = std::make_unique<Request>(runtime_, stock_, side != nullptr ? side->track : track_,
                                         arguments, collgpu_persistent,
                                         Reading(arguments, stock_.membership(), Detail::layouts));
  Request& request = *owned;
  if (side != nullptr) {
    const auto user = std::make_shared<char>();
    side->user = user;
    request.on_start = [this, &request, side, user] { start_on_side_track(request, *side); };
  } else if (takes_engine) {
    request.on_start = [this, &request, number = made_++] { start_on_engine(request, number); };
  } else {
    request.stage(track_.reason_to_stage(survey));
    request.pass_on();
    request.on_start = [this, &request] { start_staged(request); };
  }
  *handle = Request::publish(std::move(owned));
  return MPI_SUCCESS;
}

PersistentCalls::SideTrack* PersistentCalls::find_side_track(const Reading& reading) {
  constexpr uint64_t kMostBytes = engine::Communicator::kShortRequestBytes;
  if (!track_.engine().spans_nodes() ||
      reading.common_bytes(stock_.membership().size) > kMostBytes) {
    return nullptr;
  }
  // In a ragged call, only some ranks may know that it is long.
  unsigned unfit = reading.call.shape.ragged && reading.call.own_bytes() > kMostBytes ? ~0U : 0;
  for (size_t i = 0; i < side_tracks_.size(); ++i) {
    unfit |= side_tracks_[i] && !side_tracks_[i]->user.expired() ? 1U << i : 0;
  }
  const size_t first_fit = std::countr_one(track_.union_of(unfit));
  if (first_fit >= side_tracks_.size()) {
    return nullptr;
  }
  std::unique_ptr<SideTrack>& side = side_tracks_[first_fit];
  if (!side) {
    side.reset(
        new SideTrack{{runtime_.process(), stock_, collgpu_persistent, wishes_, track_.alarm()}});
  }
  return side->track.wake(reading) ? side.get() : nullptr;
}

void PersistentCalls::start_on_side_track(Request& request, SideTrack& side) {
  runtime_.process().background().enlist_helper();
  side.turns.take(runtime_, request.reading(), [&request] {
    request.run_on_engine(false);
    return &request;
  });
}

void PersistentCalls::start_staged(Request& request) {
  engine::Background& background = runtime_.process().background();
  runtime_.add_task([] { return true; },
                    [&request, &background] {
                      request.insist([&] {
                        request.copy_in();
                        const engine::Background::WithinMpi scope(background);
                        request.start_stock();
                      });
                      request.finish();
                    });
  background.set_going(0);
}

void PersistentCalls::start_on_engine(Request& request, uint64_t number) {
  runtime_.process().background().enlist_helper();
  {
    const std::scoped_lock lock(mutex_);
    started_.emplace(number, &request);
  }
  turns_.take(runtime_, request.reading(), [this] { return serve_one(); });
}

Request* PersistentCalls::serve_one() {
  uint64_t number = first_started(0);
  std::exception_ptr failure;
  try {
    number = agree_on_request();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  std::unique_lock lock(mutex_);
  Request& request = *started_.extract(number).mapped();
  lock.unlock();
  if (failure) {
    request.attempt([&] { std::rethrow_exception(failure); });
  }
  request.run_on_engine(true);
  return &request;
}

// Each rank names the first that it has started. Where they differ, none below the greatest can
// have been started by all, so they look again from there.
uint64_t PersistentCalls::agree_on_request() {
  for (uint64_t from = 0;;) {
    const auto [least, greatest] = track_.engine().range_of(first_started(from));
    if (least == greatest && greatest != kNone) {
      return greatest;
    }
    from = greatest == kNone ? 0 : greatest;
    if (greatest == kNone) { // Some rank must start another, so let the application have its turn.
      runtime_.process().background().suspend_until([] { return true; });
    }
  }
}

uint64_t PersistentCalls::first_started(uint64_t least) {
  const std::scoped_lock lock(mutex_);
  const auto found = started_.lower_bound(least);
  return found != started_.end() ? found->first : kNone;
}

} // namespace collgpu::component
