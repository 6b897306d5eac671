#include "coll_gpu/post.h"

namespace collgpu::component {

void Post::send(int to, const Letter& letter) {
  const std::scoped_lock lock(mutex_);
  unsent_.push_back({to, letter});
  notices_under_way_ += letter.kind == Letter::Kind::notice ? 1 : 0;
}

// Looking for a letter makes progress, which comes back here.
void Post::make_round() {
  if (!on_round_.exchange(true, std::memory_order_acquire)) {
    deliver();
    dispatch();
    on_round_.store(false, std::memory_order_release);
  }
}

// Open MPI may go on using the envelopes, so they stay.
void Post::close() {
  on_round_ = true;
  for (std::list<Envelope>* envelopes : {&incoming_, &outgoing_}) {
    for (Envelope& envelope : *envelopes) {
      envelope.request.reset();
    }
  }
}

// A receive that was always posted would slow down the matching of the application's messages.
void Post::deliver() {
  for (int from = collgpu_find_letter(); from >= 0; from = collgpu_find_letter()) {
    Envelope& envelope = incoming_.emplace_back(Envelope{from, {}});
    envelope.request.reset(collgpu_receive_letter(&envelope.letter, sizeof(Letter), from));
    if (!envelope.request) {
      incoming_.pop_back();
      break;
    }
  }
  incoming_.remove_if([&](const Envelope& envelope) {
    int status = MPI_SUCCESS;
    return collgpu_is_complete(envelope.request.get(), &status) &&
           (status != MPI_SUCCESS || read_(envelope.peer, envelope.letter));
  });
}

// Nobody answers a notice, so only its send can show that the job may end without losing it.
void Post::dispatch() {
  {
    const std::scoped_lock lock(mutex_);
    outgoing_.splice(outgoing_.end(), unsent_);
  }
  for (auto envelope = outgoing_.begin(); envelope != outgoing_.end();) {
    const bool is_notice = envelope->letter.kind == Letter::Kind::notice;
    if (!envelope->request) {
      envelope->request.reset(
          collgpu_send_letter(&envelope->letter, sizeof(Letter), envelope->peer, is_notice));
    }
    if (int status = 0;
        envelope->request && collgpu_is_complete(envelope->request.get(), &status)) {
      notices_under_way_ -= is_notice ? 1 : 0;
      envelope = outgoing_.erase(envelope);
    } else {
      ++envelope;
    }
  }
}

} // namespace collgpu::component
